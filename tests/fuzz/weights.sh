#!/bin/bash
# Fuzzes a reader of weight files under ASan and UBSan. Needs clang, and Python with NumPy.
#   tests/fuzz/weights.sh pickle|safetensors [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
reader=${1:?pickle or safetensors}
work=build/fuzz-weights
python3 tests/torch_files.py "$work"
read -ra libraries <<<"$(pkg-config --cflags --libs jansson libarchive libxxhash)"
clang -g -O1 -D_GNU_SOURCE -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -ffunction-sections -Wl,--gc-sections tests/fuzz/weights.c src/weights/*.c \
    src/convert/{*_files,stylegan_[ems]*,originals,unwrap,weight_file,export}.c \
    src/base/*.c "${libraries[@]}" -lm -o "$work/fuzzer"
"$work/fuzzer" -max_total_time="${2:-600}" -timeout=20 -malloc_limit_mb=256 \
    -artifact_prefix="$work/" "$work/$reader"
