rankwise_sources(sources .)
rankwise_test(base_test SOURCES ${sources})
