"""Checks that the given source files include only what their folder may know of."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder uses only those on later lines.
ORDER = [
    "cli generator",  # the latter is cuda/generator, a program of the build
    "data-tools",
    "train",
    "eval rundir",
    "library",
    "infer",
    "convert",
    "recipes engine",
    "models",
    "nn",
    "data",
    "store",
    "weights",
    "runtime",
    "cpu cuda",
    "cluster",
    "compile",
    "graph",
    "image",
    "base",
]
LEVEL = {folder: level for level, line in enumerate(ORDER) for folder in line.split()}

# What a folder must not know of, though it comes later: folders, and libraries' headers.
DEVICES = "cpu cuda dnnl oneapi cudnn nccl"
PURE = f"{DEVICES} cluster runtime store data mpi hdf5"
HIDDEN = {
    "data-tools": "graph compile",
    "train": DEVICES,
    "eval": "cpu cuda cudnn nccl",
    "library": f"{DEVICES} mpi",
    "infer": DEVICES,
    "rundir": f"{DEVICES} engine graph compile",
    "recipes": PURE,
    "models": PURE,
    "nn": PURE,
    "cpu": "cluster mpi",
    "cuda": "cluster mpi",
    "cluster": "graph compile",
    "compile": PURE,
    "graph": PURE,
}
# Plain data, which the pure folders may describe their needs in.
PLAIN = ["data/feed.h", "weights/tensors.h"]


def violations(path: Path) -> Iterator[str]:
    nested = path.parts[0] == "src" or path.parts[1] in LEVEL
    folder = path.parts[nested]
    if folder not in LEVEL:
        yield f"{path}: give {folder}/ a place in tests/layering.py"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*[<"]([a-z0-9-]+)([/._])', line)
        if not include or include[1] == folder:
            continue
        if any(f'"{header}"' in line for header in PLAIN):
            continue
        used, is_folder = include[1], include[2] == "/"
        above = is_folder and LEVEL.get(used, len(ORDER)) <= LEVEL[folder]
        if above or used in HIDDEN.get(folder, "").split():
            yield f"{path}:{number}: {folder}/ must not use {used}"


if __name__ == "__main__":
    found = [text for name in sys.argv[1:] for text in violations(Path(name))]
    sys.exit("\n".join(found) or 0)
