rankwise_test(random_test SOURCES generator_test.cpp seeds_test.cpp LIBRARIES rankwise::runtime)
