name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      options: --privileged --init --shm-size=2g # the tests of several nodes make network namespaces
    defaults:
      run:
        shell: bash
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"

      # .ci/run installs everything but NVIDIA's libraries. It needs no GPU.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install CUDA, cuDNN and NCCL
        run: >
          micromamba create --yes --quiet --prefix /opt/cuda -c conda-forge cuda-version=13.0
          cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-nvtx-dev cuda-cccl cuda-nvrtc
          libcublas-dev cudnn nccl

      # The tests marked "shared" read pictures that are no part of the project.
      - run: .ci/run -m 'not shared'
        env:
          CUDAToolkit_ROOT: /opt/cuda
          CUDNN_ROOT: /opt/cuda
          NCCL_ROOT: /opt/cuda
