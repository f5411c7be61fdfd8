find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_path(PROMETHEUS_INCLUDE_DIR prometheus/registry.h REQUIRED)
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)

rankwise_sources(sources .)
add_executable(rankwise-operator ${sources})
target_include_directories(rankwise-operator PRIVATE ${PROMETHEUS_INCLUDE_DIR})
target_link_libraries(rankwise-operator PRIVATE
  rankwise_job rankwise_kube CLI11::CLI11 OpenSSL::SSL ${PROMETHEUS_CORE_LIBRARY})
