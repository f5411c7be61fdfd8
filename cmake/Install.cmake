# Components: `programs`, `libraries` (with the headers and the CMake package), and `wheel`, which
# runtime/python adds and a plain install leaves out.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

foreach(program rankwise rankwise-operator kubectl-rankwise)
  if(TARGET ${program})
    install(TARGETS ${program} RUNTIME COMPONENT programs)
  endif()
endforeach()

foreach(library base net protocol agent runtime comm s3)
  if(TARGET rankwise_${library})
    set_target_properties(rankwise_${library} PROPERTIES EXPORT_NAME ${library})
    install(TARGETS rankwise_${library} EXPORT rankwise
            ARCHIVE COMPONENT libraries
            INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
endforeach()
install(DIRECTORY common/include/rankwise runtime/include/rankwise TYPE INCLUDE COMPONENT libraries)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rankwise)
install(EXPORT rankwise NAMESPACE rankwise:: FILE rankwise-targets.cmake
        DESTINATION ${package_folder} COMPONENT libraries)
configure_file(cmake/rankwise-config.cmake.in rankwise-config.cmake @ONLY)
# Before 1.0, a new minor version may change the API.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(compatibility SameMinorVersion)
else()
  set(compatibility SameMajorVersion)
endif()
write_basic_package_version_file(rankwise-config-version.cmake COMPATIBILITY ${compatibility})
install(FILES ${PROJECT_BINARY_DIR}/rankwise-config.cmake
              ${PROJECT_BINARY_DIR}/rankwise-config-version.cmake
        DESTINATION ${package_folder} COMPONENT libraries)
