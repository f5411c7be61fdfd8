rankwise_test(loader_test SOURCES loader_test.cpp LIBRARIES rankwise::runtime)
