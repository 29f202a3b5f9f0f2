# `cmake --install` and `cpack`. The installed tree may be moved: the program finds its CUDA module
# relative to itself.

# Libraries from outside the system's folders (conda, a cluster's modules) stay where they are.
set_target_properties(ganglion PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ganglion DESTINATION bin)
if(TARGET ganglion_cuda)
    set_target_properties(ganglion_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ganglion_cuda DESTINATION lib/ganglion)
    install(FILES ${PROJECT_BINARY_DIR}/ganglion-cuda-maps.txt DESTINATION lib/ganglion)
endif()

add_custom_command(OUTPUT ganglion.1 COMMAND ganglion manual > ganglion.1 DEPENDS ganglion)
add_custom_target(man_page ALL DEPENDS ganglion.1)
install(FILES ${PROJECT_BINARY_DIR}/ganglion.1 DESTINATION share/man/man1)
install(FILES cmake/completion.bash DESTINATION share/bash-completion/completions RENAME ganglion)

# The two scripts that build need the checkout.
install(DIRECTORY jobs DESTINATION share/ganglion USE_SOURCE_PERMISSIONS
    PATTERN quickstart.sh EXCLUDE PATTERN setup.sh EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/ganglion OPTIONAL)
install(FILES README.md LICENSE DESTINATION share/doc/ganglion OPTIONAL)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS AND DNNL_LIBRARY MATCHES "^/usr/lib/")
    list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The Ganglion developers")
set(CPACK_PACKAGE_DESCRIPTION "Trains StyleGAN2, StyleGAN3, pix2pix, CycleGAN and others on CPUs or
GPUs, on one machine or under MPI.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openmpi-bin)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/PackageDepends.cmake)

# Only the program's libraries are dependencies. The module's are NVIDIA's, and a machine without
# them can still train on its CPUs.
file(CONFIGURE OUTPUT ${CPACK_PROJECT_CONFIG_FILE} @ONLY CONTENT [=[
if(CPACK_GENERATOR STREQUAL DEB)
    set(scratch "@PROJECT_BINARY_DIR@/shlibdeps")
    file(WRITE "${scratch}/debian/control" "")
    execute_process(COMMAND "@DPKG_SHLIBDEPS@" -O "@PROJECT_BINARY_DIR@/ganglion"
        WORKING_DIRECTORY "${scratch}" OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE
        ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
    string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_PACKAGE_DEPENDS "${found}")
endif()
]=])
include(CPack)
