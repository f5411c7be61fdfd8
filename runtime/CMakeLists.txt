find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(ZLIB REQUIRED)

rankwise_library(runtime checkpoint cuda data parallel random state storage store)
add_library(rankwise::runtime ALIAS rankwise_runtime)
target_include_directories(rankwise_runtime PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(rankwise_runtime PUBLIC rankwise_agent PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(rankwise_runtime SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(checkpoint/format/checksum_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
# zlib goes by name, so that a static program gets its archive.
target_link_libraries(rankwise_runtime PRIVATE z)
target_include_directories(rankwise_runtime SYSTEM PRIVATE ${ZLIB_INCLUDE_DIRS})
cmake_path(GET ZLIB_LIBRARY_RELEASE PARENT_PATH zlib_folder)
target_link_directories(rankwise_runtime INTERFACE $<BUILD_INTERFACE:${zlib_folder}>)

rankwise_add_subdirectories()
