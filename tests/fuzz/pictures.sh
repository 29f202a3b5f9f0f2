#!/bin/bash
# Fuzzes the readers of pictures, stacks, arrays, archives, CIFAR, IDX files, labels and LZF under
# ASan and UBSan. Needs clang, and Python with tests/requirements.txt. HEIC, AVIF, JPEG 2000 and
# LMDB are parsed by their libraries, and are left out.
#   tests/fuzz/pictures.sh [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
work=build/fuzz-pictures
python3 tests/picture_files.py "$work/corpus"
python3 tests/science_files.py "$work/corpus"
read -ra libraries <<<"$(pkg-config --cflags --libs hdf5-openmpi ompi-c jansson libarchive zlib \
    libjpeg libpng libwebp libwebpdemux libwebpmux libtiff-4 libxxhash libutf8proc lcms2)"
clang -g -O1 -D_GNU_SOURCE -DGN_HAVE_LCMS2 -I. -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    tests/fuzz/pictures.c src/image/*.c src/store/{h5,file_kind,overwrite}.c src/weights/*.c \
    data-tools/{source*,catalogue,layout,splits,survey,labels*}.c src/cluster/*.c src/base/*.c \
    "${libraries[@]}" -lgif -lm -o "$work/fuzzer"
TMPDIR=$work "$work/fuzzer" -max_total_time="${1:-600}" -timeout=20 -rss_limit_mb=4096 \
    -artifact_prefix="$work/" "$work/corpus"
