set(RANKWISE_HTTP cpprest CACHE STRING "The HTTP library that talks to Kubernetes: cpprest or curl")
set_property(CACHE RANKWISE_HTTP PROPERTY STRINGS cpprest curl)
if(NOT RANKWISE_HTTP MATCHES "^(cpprest|curl)$")
  message(FATAL_ERROR "RANKWISE_HTTP must be cpprest or curl, not '${RANKWISE_HTTP}'")
endif()

find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)

function(rankwise_kube_library name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/operator)
  target_link_libraries(${name} PUBLIC rankwise_net)
endfunction()

# The tests hold both back ends to one suite. Any other build needs only the one that it selects.
if(RANKWISE_HTTP STREQUAL "cpprest" OR RANKWISE_TESTS)
  find_library(CPPREST_LIBRARY cpprest REQUIRED)
  rankwise_kube_library(rankwise_http_cpprest http/cpprest_transport.cpp http/tls.cpp)
  target_compile_definitions(rankwise_http_cpprest PRIVATE _TURN_OFF_PLATFORM_STRING)
  target_link_libraries(rankwise_http_cpprest PRIVATE ${CPPREST_LIBRARY} OpenSSL::SSL)
endif()
if(RANKWISE_HTTP STREQUAL "curl" OR RANKWISE_TESTS)
  find_package(CURL 7.77 REQUIRED)
  rankwise_kube_library(rankwise_http_curl http/curl_transport.cpp)
  target_link_libraries(rankwise_http_curl PRIVATE CURL::libcurl)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp yaml/*.cpp)
rankwise_kube_library(rankwise_kube ${sources})
target_include_directories(rankwise_kube SYSTEM PUBLIC ${UTFCPP_INCLUDE_DIR})
target_link_libraries(rankwise_kube PRIVATE
  rankwise_http_${RANKWISE_HTTP} nlohmann_json::nlohmann_json OpenSSL::Crypto
  $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
set_source_files_properties(transport.cpp PROPERTIES COMPILE_DEFINITIONS
  "RANKWISE_HTTP=\"${RANKWISE_HTTP}\";RANKWISE_MAKE_TRANSPORT=make_${RANKWISE_HTTP}_transport")
