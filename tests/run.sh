#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to pytest, as in
# `tests/run.sh -k checkpoint`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

install_libraries libcmocka-dev python3-venv dataset-fashion-mnist
use_python_tools tests/requirements.txt
configure -DGANGLION_TESTS=ON -UGANGLION_CUDA
build

# A test may start several ranks, so more workers than this would only queue for the cores.
workers=$(($(nproc) < 8 ? $(nproc) : 8))
exec pytest --quiet --numprocesses=$workers --dist=loadfile "$@"
