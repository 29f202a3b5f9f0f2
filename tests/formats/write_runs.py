"""Writes the archive of short runs that test_old_runs.py continues, with a released program.

    python tests/formats/write_runs.py RELEASED-GANGLION tests/formats/runs-VERSION.tar.xz

Each run takes two steps. `went-on.json` is the last line of stats.jsonl, and the size of the
optimiser's state, after that program has gone on for two more.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import h5py
import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))
from harness import Program, write_pictures
from old_runs import RUNS, outcome


def make_compressible(checkpoint):
    """Lightweight GAN has 44 MB at its narrowest. A large tensor now repeats its first values."""

    def repeat(_, tensor):
        if isinstance(tensor, h5py.Dataset) and tensor.size > 1000:
            values = np.resize(tensor[()].ravel()[:61], tensor.size)
            tensor[...] = values.reshape(tensor.shape)
            weights = (2 * np.arange(tensor.size, dtype="u4") + 1) * np.uint32(0x9E3779B1)
            tensor.attrs.modify("checksum", (values.view("u4").astype("u8") * weights).sum())

    with h5py.File(checkpoint, "r+") as file:
        file.visititems(repeat)


def write(ganglion, root, kept):
    write_pictures(root / "classes", 6, (16, 16), 3, 2, 0)
    for seed, side in enumerate("AB"):
        write_pictures(root / "pairs" / side, 3, (24, 24), 3, 0, seed)
    ganglion("pack", "classes", kept / "classes.h5", "--labels=folders", cwd=root)
    ganglion("pack", "pairs", kept / "pairs.h5", "--layout=paired", cwd=root)
    for cfg, flags in RUNS.items():
        words = ["train", f"--cfg={cfg}", *flags.split(), "--metrics=none", "--threads=1"]
        ganglion(*words, f"--outdir={cfg}", "--kimg=0.004", cwd=kept)
        (kept / cfg).rename(root / cfg)
        (kept / cfg).mkdir()
        make_compressible(root / cfg / "checkpoint-0000000004.h5")
        for name in "checkpoint-0000000004.h5", "stats.jsonl":
            shutil.copy(root / cfg / name, kept / cfg)
        ganglion(*words, f"--outdir={root / cfg}", "--kimg=0.008", cwd=kept)
        (kept / cfg / "went-on.json").write_text(json.dumps(outcome(root / cfg)))


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        kept = Path(folder) / "kept"
        kept.mkdir()
        write(Program(Path(sys.argv[1]).resolve()), Path(folder), kept)
        with tarfile.open(sys.argv[2], "w:xz", preset=2) as archive:
            archive.add(kept, ".", filter=anonymous)
