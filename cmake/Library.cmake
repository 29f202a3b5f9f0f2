# What people build on: one library for using trained networks and one for trainers of their own,
# with their headers, a CMake package and .pc files.

# ganglion.h. It takes from the core only what it needs, and shows none of that.
set(exports ${PROJECT_SOURCE_DIR}/src/library/ganglion.map)
add_library(ganglion_library SHARED src/library/ganglion.c)
target_link_libraries(ganglion_library PRIVATE ganglion_core)
target_link_options(ganglion_library PRIVATE
    LINKER:--version-script=${exports},--no-undefined,--as-needed)
set_target_properties(ganglion_library PROPERTIES OUTPUT_NAME ganglion EXPORT_NAME ganglion
    SOVERSION 1 LINK_DEPENDS ${exports} INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(ganglion_library INTERFACE $<INSTALL_INTERFACE:include>)
install(TARGETS ganglion_library EXPORT ganglion DESTINATION lib)
install(FILES src/library/ganglion.h DESTINATION include)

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
install_pc_file(ganglion "Networks trained by Ganglion, in your own program" "")
install_pc_file(ganglion-model "Trainers with models of their own" jansson)
