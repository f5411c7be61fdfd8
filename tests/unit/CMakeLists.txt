# One program for each folder, named after it. FOLDER is its path, for the files that tests read.
function(rankwise_unit_test folder)
  cmake_path(GET folder FILENAME name)
  rankwise_sources(sources ${folder})
  rankwise_test(${name}_test SOURCES ${sources} LIBRARIES ${ARGN})
  target_compile_definitions(${name}_test PRIVATE FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
endfunction()

rankwise_unit_test(common)
foreach(part agent checkpoint data random state storage store)
  rankwise_unit_test(runtime/${part})
endforeach()

if(RANKWISE_OPERATOR)
  foreach(part cli job kube)
    rankwise_unit_test(operator/${part} rankwise_${part})
  endforeach()
  rankwise_unit_test(simulator rankwise_job)
  target_sources(simulator_test PRIVATE operator/job/world.cpp operator/job/manifests.cpp)
  target_compile_options(simulator_test PRIVATE -O1) # it runs millions of steps
endif()
