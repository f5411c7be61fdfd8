rankwise_sources(sources .)
rankwise_test(state_test SOURCES ${sources} LIBRARIES rankwise::runtime)
