if(NOT TARGET rankwise_job)
  return()
endif()
rankwise_sources(sources .)
rankwise_test(job_test SOURCES ${sources} LIBRARIES rankwise_job)
target_compile_definitions(job_test PRIVATE JOB_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
# These two run millions of steps.
set_source_files_properties(world.cpp history_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
