#!/bin/bash
# Fuzzes a reader of weight files under ASan and UBSan. Needs clang, and Python with NumPy.
#   tests/fuzz/weights.sh pickle|safetensors [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
reader=${1:?pickle or safetensors}
work=build/fuzz-weights
python3 tests/torch_files.py "$work"
read -ra libraries <<<"$(pkg-config --cflags --libs jansson libarchive)"
clang -g -O1 -D_GNU_SOURCE -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    tests/fuzz/weights.c src/store/{pickle,torch_*,safetensors,tensors}.c \
    src/base/{error,files,memory,text}.c "${libraries[@]}" -lm -o "$work/fuzzer"
"$work/fuzzer" -max_total_time="${2:-600}" -timeout=20 -malloc_limit_mb=256 \
    -artifact_prefix="$work/" "$work/$reader"
