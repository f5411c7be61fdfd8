find_package(CLI11 REQUIRED)

# `validate` reads the same CRD that the server does.
set(crd_file ${PROJECT_SOURCE_DIR}/crds/rankwise.dev_trainingjobs.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${crd_file})
file(READ ${crd_file} crd)
file(CONFIGURE OUTPUT crd.inc CONTENT "R\"crd(@crd@)crd\"\n" @ONLY)

rankwise_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(rankwise_cli STATIC ${sources})
target_include_directories(rankwise_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rankwise_cli PUBLIC rankwise_job rankwise_kube rankwise_page)

add_executable(kubectl-rankwise main.cpp)
target_link_libraries(kubectl-rankwise PRIVATE rankwise_cli CLI11::CLI11)
# Parsing flags need not be quick, and CLI11 takes long to optimise.
target_compile_options(kubectl-rankwise PRIVATE -O0)
# kubectl completes a plugin's arguments by running a program of this name.
add_custom_command(TARGET kubectl-rankwise POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink kubectl-rankwise
          $<TARGET_FILE_DIR:kubectl-rankwise>/kubectl_complete-rankwise)
install(FILES $<TARGET_FILE_DIR:kubectl-rankwise>/kubectl_complete-rankwise TYPE BIN COMPONENT programs)
