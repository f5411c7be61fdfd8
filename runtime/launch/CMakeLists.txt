# The preload interpreter's script travels inside the program, so an image needs nothing of ours.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS process/preload.py)
file(READ process/preload.py script)
configure_file(process/preload_script.cpp.in preload_script.cpp @ONLY)
target_sources(rankwise_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/preload_script.cpp)
