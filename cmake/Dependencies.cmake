# The libraries of the program, as the one target ganglion_dependencies.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(LAPACK REQUIRED)

pkg_check_modules(MPI REQUIRED IMPORTED_TARGET ompi-c)
# On Debian the plain name may be the serial library.
pkg_search_module(HDF5 REQUIRED IMPORTED_TARGET hdf5-openmpi hdf5)
pkg_check_modules(SUPPORT REQUIRED IMPORTED_TARGET
    jansson libxxhash nettle zlib libarchive libutf8proc)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET
    libjpeg libpng libwebp libwebpdemux libwebpmux libtiff-4)

find_path(DNNL_INCLUDE_DIR dnnl.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

add_library(ganglion_dependencies INTERFACE)
target_include_directories(ganglion_dependencies SYSTEM INTERFACE ${DNNL_INCLUDE_DIR})
target_link_libraries(ganglion_dependencies INTERFACE
    PkgConfig::HDF5 PkgConfig::MPI PkgConfig::SUPPORT PkgConfig::CODECS ${DNNL_LIBRARY}
    LAPACK::LAPACK OpenMP::OpenMP_C GIF::GIF Threads::Threads ${CMAKE_DL_LIBS} m)

# Each of these is used if it is found. A build without one refuses the files that need it.
option(GANGLION_OPTIONAL_LIBRARIES "Use libheif, libavif, OpenJPEG, Little CMS and LMDB where found" ON)
if(GANGLION_OPTIONAL_LIBRARIES)
    foreach(wanted libheif>=1.12 libavif>=0.9.3 libopenjp2 lcms2)
        string(REGEX REPLACE ">=.*" "" name ${wanted})
        string(TOUPPER ${name} name)
        pkg_check_modules(${name} IMPORTED_TARGET ${wanted})
        if(${name}_FOUND)
            target_link_libraries(ganglion_dependencies INTERFACE PkgConfig::${name})
            list(APPEND found_libraries GN_HAVE_${name})
        endif()
    endforeach()
    # Not every build of LMDB comes with a .pc file.
    find_path(LMDB_INCLUDE_DIR lmdb.h)
    find_library(LMDB_LIBRARY lmdb)
    if(LMDB_INCLUDE_DIR AND LMDB_LIBRARY)
        target_include_directories(ganglion_dependencies SYSTEM INTERFACE ${LMDB_INCLUDE_DIR})
        target_link_libraries(ganglion_dependencies INTERFACE ${LMDB_LIBRARY})
        list(APPEND found_libraries GN_HAVE_LMDB)
    else()
        message(STATUS "LMDB was not found, so LSUN's databases will be refused")
    endif()
endif()
# Only these files ask, so that a library which comes or goes rebuilds no others.
set_property(SOURCE src/image/avif.c src/image/colour.c src/image/heif.c src/image/jpeg2000.c
    data-tools/source_lmdb.c src/cli/version.c
    APPEND PROPERTY COMPILE_DEFINITIONS ${found_libraries})
