find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PkgConfig REQUIRED)
# Its flags say which features the shared library has, and so how its classes are laid out.
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
find_path(PROMETHEUS_INCLUDE_DIR prometheus/registry.h REQUIRED)
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)

rankwise_sources(sources .)
add_executable(rankwise-operator ${sources})
target_include_directories(rankwise-operator PRIVATE ${PROMETHEUS_INCLUDE_DIR})
target_link_libraries(rankwise-operator PRIVATE
  rankwise_job rankwise_kube CLI11::CLI11 OpenSSL::SSL PkgConfig::HTTPLIB ${PROMETHEUS_CORE_LIBRARY})
