rankwise_test(parallel_test SOURCES parallel_test.cpp LIBRARIES rankwise::runtime)
