rankwise_library(base base)
target_compile_features(rankwise_base PUBLIC cxx_std_20)
target_include_directories(rankwise_base
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(rankwise_base SYSTEM PRIVATE ${SPDLOG_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
target_link_libraries(rankwise_base
  PUBLIC Threads::Threads
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(base/version.cpp
  PROPERTIES COMPILE_DEFINITIONS RANKWISE_VERSION="${PROJECT_VERSION}")

rankwise_library(net net)
target_link_libraries(rankwise_net PUBLIC rankwise_base)

rankwise_library(protocol protocol)
target_link_libraries(rankwise_protocol PUBLIC rankwise_base)
# zlib goes by name, so that a static program gets its archive.
target_link_libraries(rankwise_protocol PUBLIC z)
target_include_directories(rankwise_protocol SYSTEM PRIVATE ${ZLIB_INCLUDE_DIRS})
cmake_path(GET ZLIB_LIBRARY_RELEASE PARENT_PATH zlib_folder)
target_link_directories(rankwise_protocol INTERFACE $<BUILD_INTERFACE:${zlib_folder}>)

if(RANKWISE_AGENT OR RANKWISE_OPERATOR)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/charts.js page/page.css ${CHART_JS})
  file(READ ${CHART_JS} library)
  file(READ page/charts.js script)
  file(READ page/page.css style)
  configure_file(page/assets.cpp.in page_assets.cpp @ONLY)
  rankwise_library(page page)
  target_sources(rankwise_page PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_assets.cpp)
  target_link_libraries(rankwise_page PUBLIC rankwise_protocol)
endif()
