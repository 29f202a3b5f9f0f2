#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Arguments go to pytest, as in
# `tests/run.sh -k checkpoint`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

install_libraries libcmocka-dev python3-venv dataset-fashion-mnist
configure -DGANGLION_TESTS=ON -UGANGLION_CUDA
build
exec tests/pytest.sh "$@"
