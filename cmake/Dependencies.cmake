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
