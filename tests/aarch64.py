"""aarch64.py BUILD: checks the syntax of a Clang build's sources for aarch64, warnings included.

The C library's headers are aarch64's, from Debian's libc6-dev-arm64-cross. Those of the other
libraries are this machine's.
"""

import json
import os
import platform
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOR_AARCH64 = [
    "--target=aarch64-linux-gnu",
    "-fsyntax-only",
    "-fno-sanitize=all",
    "-isystem/usr/aarch64-linux-gnu/include",
    f"-idirafter/usr/include/{platform.machine()}-linux-gnu",
]


def passes(entry):
    words = shlex.split(entry["command"])
    command = [*words[: words.index("-o")], *FOR_AARCH64, entry["file"]]
    return subprocess.run(command, cwd=entry["directory"], check=False).returncode == 0


def main():
    entries = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    entries = [entry for entry in entries if " -mavx" not in entry["command"]]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(passes, entries))
    print(f"{passed} of {len(entries)} files pass for aarch64")
    return int(not entries or passed < len(entries))


if __name__ == "__main__":
    sys.exit(main())
