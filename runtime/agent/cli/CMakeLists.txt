if(NOT RANKWISE_AGENT)
  return()
endif()

rankwise_sources(sources .)
add_executable(rankwise ${sources})
target_link_libraries(rankwise PRIVATE rankwise_agent)
# Static, so that it runs in any image. Sanitizers need the dynamic loader.
if(NOT RANKWISE_SANITIZE)
  target_link_options(rankwise PRIVATE -static)
endif()
