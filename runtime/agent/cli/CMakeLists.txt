if(NOT RANKWISE_AGENT)
  return()
endif()

rankwise_sources(sources .)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS check.py)
file(READ check.py script)
configure_file(check_script.cpp.in check_script.cpp @ONLY)
add_executable(rankwise ${sources} ${CMAKE_CURRENT_BINARY_DIR}/check_script.cpp)
target_link_libraries(rankwise PRIVATE rankwise_agent rankwise_page)
# Static, so that it runs in any image. Sanitizers need the dynamic loader.
if(NOT RANKWISE_SANITIZE)
  target_link_options(rankwise PRIVATE -static)
endif()
