rankwise_test(checkpoint_fault_test SOURCES fault_test.cpp LIBRARIES rankwise::runtime ${CMAKE_DL_LIBS})
