find_package(nlohmann_json 3.11 REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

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
