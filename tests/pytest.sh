#!/usr/bin/env bash
# Runs pytest on the build as it is, for tests/run.sh and ctest. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

use_python_tools tests/requirements.txt

# A test may start several ranks, so more workers than this would only queue for the cores.
workers=$(($(nproc) < 8 ? $(nproc) : 8))
exec pytest --quiet --numprocesses=$workers --dist=loadfile "$@"
