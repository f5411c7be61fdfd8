# The preload interpreter's scripts travel inside the program, so an image needs nothing of ours.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS process/preload.py process/preload_checks.py)
file(READ process/preload.py script)
file(READ process/preload_checks.py checks)
configure_file(process/preload_script.cpp.in preload_script.cpp @ONLY)
target_sources(rankwise_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/preload_script.cpp)
