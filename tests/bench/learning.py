"""Scores a Fashion-MNIST run: learning.py RUN [--ganglion PATH] [--data FOLDER].

The score is the Frechet distance between 5,000 untruncated samples and the test images, padded to
32x32 with pixels in [0, 1], on the test images' 64 leading principal components.
"""

import argparse
import gzip
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.linalg import sqrtm
from workloads import GANGLION

SAMPLES, COMPONENTS = 5000, 64


def held_out_images(folder):
    raw = gzip.decompress((folder / "t10k-images-idx3-ubyte.gz").read_bytes())
    images = np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28)
    return np.pad(images, ((0, 0), (2, 2), (2, 2))).reshape(-1, 1024) / 255


def samples(ganglion, run):
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--network={run}", f"--seeds=0-{SAMPLES - 1}", f"--outdir={folder}"]
        subprocess.run(
            [ganglion, "generate", "--trunc=1", *flags], check=True, stdout=subprocess.DEVNULL
        )
        return np.stack([np.ravel(Image.open(path)) for path in Path(folder).iterdir()]) / 255


def frechet(a, b):
    first, second = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    spread = np.trace(first + second - 2 * sqrtm(first @ second).real)
    return np.sum((a.mean(0) - b.mean(0)) ** 2) + spread


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--ganglion", default=GANGLION)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    args = parser.parse_args()
    real = held_out_images(args.data)
    axes = np.linalg.eigh(np.cov(real, rowvar=False))[1][:, -COMPONENTS:]
    print(f"{frechet(real @ axes, samples(args.ganglion, args.run) @ axes):.2f}")
