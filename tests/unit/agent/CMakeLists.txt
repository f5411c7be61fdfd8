rankwise_sources(sources .)
rankwise_test(agent_test SOURCES ${sources} LIBRARIES rankwise::runtime)
