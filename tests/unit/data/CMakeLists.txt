rankwise_test(order_test SOURCES order_test.cpp LIBRARIES rankwise::runtime)
