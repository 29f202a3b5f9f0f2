# Ganglion's libraries for machines where you have no root. jobs/quickstart.sh and tests/run.sh
# create this environment in .env where they cannot use apt. The C compiler is the system's.
name: ganglion
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake
  - make
  - pkg-config
  - openmpi=5
  - hdf5=*=mpi_openmpi*
  - onednn=3.*=omp*
  - liblapack=*=*netlib # OpenBLAS would start threads in every rank
  - libblas=*=*netlib
  - jansson
  - xxhash
  - nettle
  - zlib
  - libarchive
  - libjpeg-turbo
  - libpng
  - libwebp
  - libtiff
  - libutf8proc
  - giflib
  - libheif
  - libavif
  - openjpeg
  - lcms2
  - lmdb
  # for the tests
  - cmocka
  - python=3.12
