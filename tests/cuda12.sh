#!/usr/bin/env bash
# Checks that the CUDA backend compiles with CUDA 12 for V100s. The compiler comes from conda-forge,
# into the build folder. Needs a build that has the CUDA backend, for its generated code and for the
# headers of cuDNN and NCCL.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

maps=$GANGLION_BUILD/cuda/maps0.cu toolkit=$GANGLION_BUILD/cuda12
manager=$(command -v micromamba || command -v mamba || command -v conda || true)
if [[ ! -f $maps || -z $manager ]]; then
    say "Cannot check CUDA 12 without a build with the CUDA backend, and micromamba, mamba or conda"
    exit 1
fi
[[ -x $toolkit/bin/nvcc ]] || "$manager" create --yes --quiet --prefix "$toolkit" -c conda-forge \
    cuda-version=12.4 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-nvtx-dev cuda-cccl >&2

cached() {
    sed -n "s/^$1:[A-Z]*=//p" "$GANGLION_BUILD/CMakeCache.txt"
}
includes=(-I. -Isrc -isystem "$toolkit/targets/$(uname -m)-linux/include")

say "Compiling the host's side against CUDA 12"
cc -std=c11 -D_GNU_SOURCE -DGN_VERSION='""' -DGN_TOOLKIT_LIBRARIES='""' -DGN_NVRTC_LIBRARY='""' \
    -Wall -Werror -fsyntax-only "${includes[@]}" \
    -idirafter "$(cached CUDNN_INCLUDE_DIR)" -idirafter "$(cached NCCL_INCLUDE_DIR)" cuda/*.c

# The generated kernels are all made of the same parts, so every tenth stands for the rest.
awk '/^__global__/ { exit } /^GN_KERNEL/ { n++ } n % 10 == 0' "$maps" >"$toolkit/maps.cu"
say "Compiling the kernels with CUDA 12 for sm_70"
printf '%s\n' cuda/kernels/*.cu "$toolkit/maps.cu" |
    xargs -P "$(nproc)" -n 1 "$toolkit/bin/nvcc" -std=c++17 -arch=sm_70 -cubin \
        --output-directory "$toolkit" --Werror=all-warnings -Xptxas=--warn-on-spills \
        "${includes[@]}"
