#!/usr/bin/env bash
# Checks the formatting of every source file, lints it, and checks the order of the folders.
# With arguments, only those files: `tests/lint.sh src/graph/*.c`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

install_libraries libcmocka-dev python3-venv clang-format clang-tidy libomp-dev shellcheck
use_python_tools tests/requirements.txt
use_python_tools tests/requirements-lint.txt
configure -DGANGLION_TESTS=ON >/dev/null

files=("$@")
(($#)) || mapfile -t files < <(git ls-files --cached --others --exclude-standard)
failed=()

# check PATTERN COMMAND...: runs COMMAND on the files that match PATTERN, if there are any.
check() {
    local pattern=$1 file chosen=()
    shift
    for file in "${files[@]}"; do
        [[ -f $file && $file =~ $pattern ]] && chosen+=("$file")
    done
    ((${#chosen[@]})) || return 0
    say "$* (${#chosen[@]} files)"
    "$@" "${chosen[@]}" || failed+=("$1")
}

# Only what this machine's build compiles has the flags that clang-tidy needs, less GCC's own.
tidy() {
    local file commands=$GANGLION_BUILD/tidy
    mkdir -p "$commands"
    sed 's/ -fno-tree-[a-z-]*//' "$GANGLION_BUILD/compile_commands.json" \
        >"$commands/compile_commands.json"
    for file; do
        if grep -qF "/$file\"" "$commands/compile_commands.json"; then echo "$file"; fi
    done | xargs -r -n 4 -P "$(nproc)" clang-tidy --quiet -p "$commands" \
        2> >(grep -v 'warnings\? generated' >&2)
}

check '\.(c|h|cu|cuh|cpp|hpp)$' clang-format --dry-run --Werror
check '^(src|cuda|data-tools)/.*\.(c|h|cu|cuh)$' python tests/layering.py
check '(\.sh|\.bash|\.sbatch|^\.ci/run)$' shellcheck --external-sources
check '\.py$' ruff format --quiet --check
check '\.py$' ruff check --quiet
check '^(tests/layering|(src|cuda|data-tools|jobs|docs|cmake)/.*)\.py$' mypy
check '\.c$' tidy

if ((${#failed[@]})); then
    say "Failed: ${failed[*]}"
    exit 1
fi
say "No findings"
