#!/usr/bin/env bash
# Builds with Clang under ASan and UBSan, into build-asan/, and runs the unit tests and a short
# training there. Then checks that the same sources compile for aarch64.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

install_libraries libcmocka-dev clang libclang-rt-dev libomp-dev libc6-dev-arm64-cross
cmake --preset=asan "${CMAKE_FLAGS[@]}" >/dev/null
cmake --build --preset=asan --parallel "$(nproc)"
ctest --preset=asan --parallel "$(nproc)"

say "Training under the sanitizers"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 XDG_CACHE_HOME=$work/cache
ganglion=build-asan/ganglion

mkdir "$work/photos"
for n in 1 2 3 4 5; do cp docs/quickstart.png "$work/photos/$n.png"; done
$ganglion pack "$work/photos" "$work/data.h5" --resolution=16
train=(train --cfg=stylegan2 --data="$work/data.h5" --outdir="$work/run" --batch=4 --cbase=128
    --cmax=8 --z-dim=8 --w-dim=8 --map-depth=2 --metrics=none)
mpirun --oversubscribe --bind-to none -n 2 $ganglion "${train[@]}" --kimg=0.008 --threads=1
$ganglion "${train[@]}" --kimg=0.016 --threads=2
$ganglion generate --network="$work/run" --seeds=0-3 --outdir="$work/pictures"

say "Checking the syntax for aarch64"
python3 tests/aarch64.py build-asan
