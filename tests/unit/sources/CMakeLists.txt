rankwise_test(sources_test SOURCES sources_test.cpp LIBRARIES rankwise::runtime)
