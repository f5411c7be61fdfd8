if(NOT TARGET rankwise::comm)
  return()
endif()

# Every rank runs this program, so test_collectives.py starts it and CTest does not.
add_executable(collectives_rank collectives_rank.cpp faults_rank.cpp)
target_link_libraries(collectives_rank PRIVATE rankwise::comm rankwise_test_main)
target_compile_options(collectives_rank PRIVATE -O0)
