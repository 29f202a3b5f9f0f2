"""Times `pack` on JPEG photographs: against StyleGAN3's converter, and on ten times as many."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(os.environ.get("GANGLION_BUILD", Path(__file__).resolve().parents[2] / "build"))
FLAGS = ["--resolution=256x256", "--transform=center-crop"]


def measure(command, out):
    """Wall seconds, CPU seconds and peak MiB, the last by GNU time."""
    start = time.perf_counter()
    result = subprocess.run(
        ["time", "--format=%U %S %M", *command], capture_output=True, text=True, check=True
    )
    wall = time.perf_counter() - start
    out.unlink()
    user, system, kib = map(float, result.stderr.split()[-3:])
    return wall, user + system, kib / 1024


def repeated(photos, count, folder):
    folder.mkdir()
    for index, photo in zip(range(count), itertools.cycle(photos)):
        (folder / f"{index:06d}.jpg").symlink_to(photo.resolve())
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of .jpg files, which are repeated")
    parser.add_argument("--peer", help="the path of dataset_tool.py")
    parser.add_argument("--python", default=sys.executable, help="runs the peer")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    photos = sorted(args.photos.rglob("*.jpg"))
    if not photos:
        parser.error(f"{args.photos} holds no .jpg files")

    with tempfile.TemporaryDirectory() as work:
        out = Path(work, "out.zip")
        few, many = (repeated(photos, args.count * k, Path(work, str(k))) for k in (1, 10))
        commands = {
            "ganglion": [BUILD / "ganglion", "pack", few, out, *FLAGS],
            "ganglion, 10x": [BUILD / "ganglion", "pack", many, out, *FLAGS],
        }
        if args.peer:
            commands["dataset_tool"] = [
                args.python,
                args.peer,
                "--source",
                few,
                "--dest",
                out,
                *FLAGS,
            ]
        rounds = [[measure(c, out) for c in commands.values()] for _ in range(args.rounds)]

    medians = [
        list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)
    ]
    for name, (wall, cpu, peak) in zip(commands, medians, strict=True):
        ratio = wall / medians[0][0]
        print(
            f"{name:14} {wall:7.2f} s ({ratio:5.2f} times), CPU {cpu:7.2f} s, peak {peak:4.0f} MiB"
        )


if __name__ == "__main__":
    main()
