find_package(nlohmann_json 3.11 REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(ZLIB REQUIRED)

# What the operator and the runtime agree on, and the plumbing beneath it.
rankwise_sources(protocol_sources base protocol)
add_library(rankwise_protocol STATIC ${protocol_sources})
target_compile_features(rankwise_protocol PUBLIC cxx_std_20)
target_include_directories(rankwise_protocol
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
  PRIVATE ${SPDLOG_INCLUDE_DIR})
target_link_libraries(rankwise_protocol
  PUBLIC Threads::Threads
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(base/version.cpp
  PROPERTIES COMPILE_DEFINITIONS RANKWISE_VERSION="${PROJECT_VERSION}")

rankwise_sources(runtime_sources checkpoint cuda data launch random state storage store)
add_library(rankwise_runtime STATIC ${runtime_sources} base/version.cpp)
add_library(rankwise::runtime ALIAS rankwise_runtime)
target_link_libraries(rankwise_runtime PUBLIC rankwise_protocol PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(rankwise_runtime SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
# zlib goes by name, so that a static program gets its archive.
target_link_libraries(rankwise_runtime PRIVATE z)
target_include_directories(rankwise_runtime SYSTEM PRIVATE ${ZLIB_INCLUDE_DIRS})
cmake_path(GET ZLIB_LIBRARY_RELEASE PARENT_PATH zlib_folder)
target_link_directories(rankwise_runtime INTERFACE $<BUILD_INTERFACE:${zlib_folder}>)

rankwise_add_subdirectories()
