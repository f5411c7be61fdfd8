rankwise_sources(sources .)
rankwise_test(checkpoint_test SOURCES ${sources} LIBRARIES rankwise::runtime)
target_compile_definitions(checkpoint_test PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}")
