if(TARGET rankwise_cli)
  rankwise_sources(sources .)
  rankwise_test(cli_test SOURCES ${sources} LIBRARIES rankwise_cli)
endif()
