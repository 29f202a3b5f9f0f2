# What people build on: the library for trainers of their own, with its headers, a CMake package and
# a .pc file.

# The program without its main(). Its interface is that of one release, and so is its name.
add_library(ganglion_model SHARED $<TARGET_OBJECTS:ganglion_core>)
target_link_libraries(ganglion_model PRIVATE ganglion_core)
target_link_options(ganglion_model PRIVATE LINKER:-Bsymbolic,--no-undefined)
set_target_properties(ganglion_model PROPERTIES OUTPUT_NAME ganglion-model EXPORT_NAME model
    SOVERSION ${PROJECT_VERSION} INSTALL_RPATH_USE_LINK_PATH ON)

pkg_check_modules(JANSSON REQUIRED jansson) # base/options.h includes it
target_include_directories(ganglion_model INTERFACE $<INSTALL_INTERFACE:include>
    ${JANSSON_INCLUDE_DIRS})
target_compile_features(ganglion_model INTERFACE c_std_11)
target_link_libraries(ganglion_model INTERFACE m)
install(TARGETS ganglion_model EXPORT ganglion DESTINATION lib)

# ganglion/model.h, and all that it includes.
install(CODE "set(SOURCES [[${PROJECT_SOURCE_DIR}/src]])")
install(SCRIPT cmake/InstallHeaders.cmake)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ganglion-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ganglion NAMESPACE ganglion:: FILE ganglion-targets.cmake
    DESTINATION lib/cmake/ganglion)
install(FILES cmake/ganglion-config.cmake ${PROJECT_BINARY_DIR}/ganglion-config-version.cmake
    DESTINATION lib/cmake/ganglion)

function(install_pc_file name description requires)
    configure_file(cmake/ganglion.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
install_pc_file(ganglion-model "Trainers with models of their own" jansson)
