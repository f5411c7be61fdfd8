if(NOT RANKWISE_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

if(RANKWISE_SANITIZE)
  set(symbols NOSTRIP)
endif()
rankwise_sources(binding_sources bindings)
nanobind_add_module(rankwise_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${symbols} ${binding_sources})
target_link_libraries(rankwise_python PRIVATE rankwise::runtime)
target_link_options(rankwise_python PRIVATE LINKER:--exclude-libs,ALL)

# build/python/rankwise is the importable package: the module, and links to the sources.
set(package ${PROJECT_BINARY_DIR}/python/rankwise)
set_target_properties(rankwise_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB linked ${package}/*)
foreach(link IN LISTS linked)
  if(IS_SYMLINK ${link})
    file(REMOVE ${link}) # its source may have been renamed
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS rankwise/*)
list(FILTER entries EXCLUDE REGEX "__pycache__")
foreach(entry IN LISTS entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
if(RANKWISE_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/cmake/SanitizedPython.cmake)
  return()
endif()

nanobind_add_stub(rankwise_python_stub MODULE rankwise._core OUTPUT ${package}/_core.pyi
                  PYTHON_PATH ${PROJECT_BINARY_DIR}/python DEPENDS rankwise_python INCLUDE_PRIVATE)

# What a wheel holds beside the Python sources. `python -m rankwise` executes bin/rankwise.
set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS rankwise_python LIBRARY DESTINATION rankwise ${wheel})
install(FILES ${package}/_core.pyi DESTINATION rankwise ${wheel})
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/rankwise DESTINATION rankwise/bin ${wheel})
