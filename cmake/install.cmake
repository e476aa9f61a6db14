# `cmake --install`: the library, its headers, the command and its manual page and completions.
# Every path is relative, so the installed tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS lakedex EXPORT lakedex INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lakedex TYPE INCLUDE)
# As a file, since stripping it would remove its footer.
install(FILES $<TARGET_FILE:lakedex_duckdb> TYPE LIB)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lakedex)
install(EXPORT lakedex NAMESPACE lakedex:: FILE lakedex-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(lakedex-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lakedex-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/lakedex.pc.in lakedex.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lakedex.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lakedex_cli PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_command})
install(TARGETS lakedex_cli)
if(NOT CMAKE_CROSSCOMPILING)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ TYPE DATA)
endif()
