"""The workloads of docs/performance.md, and running `ganglion` on them."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GANGLION = Path(os.environ.get("GANGLION_BUILD", ROOT / "build")) / "ganglion"


@dataclass(frozen=True)
class Workload:
    peer: str  # whose original it is
    steps: int  # whole cycles of lazy regularisation
    flags: str


STYLEGAN3 = "--resolution=64 --cbase=2048 --cmax=64 --batch=4 --aug=noaug"
WORKLOADS = {
    "stylegan2": Workload(
        "stylegan3",
        16,
        "--resolution=64 --cbase=4096 --cmax=128 --batch=16 --map-depth=2 --aug=noaug",
    ),
    "stylegan3-t": Workload("stylegan3", 16, STYLEGAN3),
    "stylegan3-r": Workload("stylegan3", 16, STYLEGAN3),
    "r3gan": Workload(
        "r3gan", 2, "--preset=FFHQ-64 --resolution=64 --widths=192,192,192,192,96 --batch=4 --aug=0"
    ),
    "pix2pix": Workload("pix2pix", 4, "--resolution=256 --batch=4"),
    "cyclegan": Workload("pix2pix", 4, "--resolution=128 --batch=1"),
    "lightweight": Workload(
        "lightweight",
        4,
        "--resolution=128 --batch=4 --gradient-accumulate-every=1 --aug-prob=0.25",
    ),
    "stylegan2-pytorch": Workload(
        "stylegan2_pytorch",
        32,
        "--resolution=64 --network-capacity=8 --batch=5 --gradient-accumulate-every=1",
    ),
    "vgg-a": Workload("torchvision", 3, "--resolution=224 --batch=8"),
}


def flags_of(cfg, changes=()):
    """Of a repeated flag the last counts."""
    return [f"--cfg={cfg}", *WORKLOADS[cfg].flags.split(), *changes]


def run(command):
    """The JSON object that a command prints, and the most bytes that it had resident."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()[-3000:]}")
    return json.loads(output), usage.ru_maxrss * 1024


def ganglion(*words, launcher=()):
    return run([*launcher, GANGLION, *words, "--json"])
