#!/bin/bash
# Fuzzes the readers of pictures, archives, IDX files, dataset.json and LZF under ASan and UBSan.
# Needs clang, and Python with NumPy and Pillow.
#   tests/fuzz/pictures.sh [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
work=build/fuzz-pictures
python3 tests/picture_files.py "$work/corpus"
read -ra libraries <<<"$(pkg-config --cflags --libs hdf5-openmpi ompi-c jansson libarchive zlib \
    libjpeg libpng libwebp libwebpdemux libwebpmux libtiff-4 libxxhash libutf8proc)"
clang -g -O1 -D_GNU_SOURCE -I. -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    tests/fuzz/pictures.c src/image/*.c src/store/{h5,tensors}.c \
    data-tools/{source*,catalogue,survey,labels*}.c src/cluster/*.c src/base/*.c \
    "${libraries[@]}" -lgif -lm -o "$work/fuzzer"
"$work/fuzzer" -max_total_time="${1:-600}" -timeout=20 -rss_limit_mb=4096 \
    -artifact_prefix="$work/" "$work/corpus"
