# The installed tree: bin/, include/ and lib/. It holds no absolute path, and so can be moved.
include(CMakePackageConfigHelpers)

set_target_properties(rudajit-cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS rudajit EXPORT rudajit LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS rudajit-cli EXPORT rudajit RUNTIME DESTINATION bin)
install(TARGETS rudajit-clang rudajit-linker LIBRARY DESTINATION lib)
file(GLOB scripts CONFIGURE_DEPENDS tools/*.sh)
install(PROGRAMS ${scripts} DESTINATION bin)
install(DIRECTORY runtime/include/ bindings/c/include/ DESTINATION include)

set_target_properties(rudajit-cli PROPERTIES EXPORT_NAME cli)
install(EXPORT rudajit FILE rudajitConfig.cmake NAMESPACE rudajit:: DESTINATION lib/cmake/rudajit)
write_basic_package_version_file(rudajitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/rudajit.pc.in rudajit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rudajitConfigVersion.cmake DESTINATION lib/cmake/rudajit)
install(FILES ${PROJECT_BINARY_DIR}/rudajit.pc DESTINATION lib/pkgconfig)
