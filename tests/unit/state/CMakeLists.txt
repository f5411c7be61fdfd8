rankwise_sources(sources .)
rankwise_test(state_test SOURCES ${sources} LIBRARIES rankwise::runtime)
set_source_files_properties(checkpoint_test.cpp
  PROPERTIES COMPILE_DEFINITIONS FORMAT_1_SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/checkpoint-format-1")
