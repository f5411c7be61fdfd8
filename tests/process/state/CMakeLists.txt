# Every rank of a job runs the whole program, so test_cpp_ranks.py starts it, and not CTest.
add_executable(state_ranks state_ranks.cpp)
target_link_libraries(state_ranks PRIVATE rankwise::runtime rankwise_test_main)
target_compile_options(state_ranks PRIVATE -O0)
