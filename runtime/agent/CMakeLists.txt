rankwise_library(agent cache code coordinator frameworks link node output process)
file(GLOB top CONFIGURE_DEPENDS *.cpp)
target_sources(rankwise_agent PRIVATE ${top})
target_include_directories(rankwise_agent PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime>)
target_link_libraries(rankwise_agent PUBLIC rankwise_net rankwise_protocol)

# The scripts for the image's Python travel inside the program, so an image needs nothing of ours.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS process/preload.py process/preload_checks.py
             process/preload_learning.py process/sitecustomize.py)
file(READ process/preload.py script)
file(READ process/preload_checks.py checks)
file(READ process/preload_learning.py learning)
file(READ process/sitecustomize.py site)
configure_file(process/preload_script.cpp.in preload_script.cpp @ONLY)
target_sources(rankwise_agent PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/preload_script.cpp)

add_subdirectory(cli)
