rankwise_test(storage_test SOURCES location_test.cpp LIBRARIES rankwise::runtime)
