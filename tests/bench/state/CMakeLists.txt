add_executable(barrier_bench barrier_bench.cpp)
target_link_libraries(barrier_bench PRIVATE rankwise::runtime)
