#!/bin/bash
# Fuzzes a reader of weight files under ASan and UBSan. Needs clang, and Python with NumPy.
#   tests/fuzz/weights.sh pickle|safetensors [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
reader=${1:?pickle or safetensors}
work=build/fuzz-weights
python3 tests/torch_files.py "$work"
read -ra libraries <<<"$(pkg-config --cflags --libs jansson libarchive libxxhash)"
# The writers in these files call into the models, but the fuzzer never calls the writers.
clang -g -O1 -D_GNU_SOURCE -Isrc -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -no-pie -Wl,--unresolved-symbols=ignore-in-object-files tests/fuzz/weights.c src/weights/*.c \
    src/convert/{*_files,stylegan_[ems]*,originals,unwrap,weight_file,export}.c \
    src/base/*.c "${libraries[@]}" -lm -o "$work/fuzzer"
"$work/fuzzer" -max_total_time="${2:-600}" -timeout=20 -malloc_limit_mb=256 \
    -artifact_prefix="$work/" "$work/$reader"
