"""Do the GPU's precisions learn as well as float32? precision.py FOLDER [--only=CFG]

Small models train on Fashion-MNIST with three seeds, on a CPU that rounds as a GPU would. The
runs are kept in FOLDER, and those that are finished are not made again.
"""

import argparse
import gzip
import json
import subprocess
from pathlib import Path

import numpy as np
from learning import frechet
from PIL import Image, ImageFilter
from workloads import GANGLION

SEEDS = 0, 1, 2
SAMPLES, COMPONENTS = 2000, 64
TRANSLATOR = "--ngf=8 --ndf=8 --n-epochs=1 --n-epochs-decay=1"

# The data, the flags, the precisions beside fp32, and the scores.
EXPERIMENTS = {
    "stylegan2": (
        "small",
        "--cbase=256 --cmax=32 --z-dim=32 --w-dim=32 --map-depth=2 --batch=16 --gamma=0.1 "
        "--glr=0.005 --dlr=0.005 --aug=noaug --kimg=28",
        ("tf32", "fp16"),
        ("frechet",),
    ),
    "pix2pix": ("edges", f"--netG=unet_128 {TRANSLATOR}", ("bf16",), ("l1", "swd")),
    "cyclegan": ("domains", f"--netG=resnet_6blocks {TRANSLATOR}", ("bf16",), ("swd",)),
    "vgg-a": (
        "classes",
        "--resolution=32 --imageSize=32 --width=8 --hidden=128 --wInit=kaiming --batch=64 "
        "--nEpochs=30 --epochSize=35",
        ("bf16",),
        ("top1",),
    ),
}


def ganglion(*words):
    subprocess.run([GANGLION, *words], check=True, stdout=subprocess.DEVNULL)


def pictures(fashion, split, side):
    raw = gzip.decompress((fashion / f"{split}-images-idx3-ubyte.gz").read_bytes())
    for pixels in np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28):
        yield Image.fromarray(pixels).resize((side, side), Image.Resampling.LANCZOS)


def pack_outlines(fashion, split, path, side, count, layout):
    """From outlines to the pictures themselves."""
    folder = path.with_suffix("")
    names = ("A", "B") if layout == "paired" else ("trainA", "trainB")
    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for i, picture in zip(range(count), pictures(fashion, split, side), strict=False):
        outline = picture.resize((32, 32)).filter(ImageFilter.FIND_EDGES).resize((side, side))
        outline.save(folder / names[0] / f"{i}.png")
        picture.save(folder / names[1] / f"{i}.png")
    ganglion("pack", folder, path, f"--layout={layout}")


def data_set(name, split, args):
    path = args.folder / f"{name}-{split}.h5"
    source = args.data / f"{split}-images-idx3-ubyte.gz"
    count = 800 if split == "train" else 200
    if path.exists():
        return path
    if name == "small":
        ganglion("pack", source, path, "--resolution=16", "--max-images=10000")
    elif name == "classes":
        ganglion("pack", source, path)
    elif name == "edges":
        pack_outlines(args.data, split, path, 128, count, "paired")
    else:
        pack_outlines(args.data, split, path, 32, count, "unpaired")
    return path


def distance_from_held_out(run, fashion):
    """As learning.py does it, at 16x16."""
    real = np.stack([np.ravel(picture) for picture in pictures(fashion, "t10k", 16)]) / 255
    axes = np.linalg.eigh(np.cov(real, rowvar=False))[1][:, -COMPONENTS:]
    folder = run / "samples"
    if not folder.exists():
        flags = f"--network={run}", f"--seeds=0-{SAMPLES - 1}", f"--outdir={folder}"
        ganglion("generate", *flags, "--device=cpu", "--threads=1")
    fake = np.stack([np.ravel(Image.open(path)) for path in folder.glob("*.png")]) / 255
    return frechet(real @ axes, fake @ axes)


def scores(cfg, precision, seed, args):
    data, flags, _, names = EXPERIMENTS[cfg]
    run = args.folder / f"{cfg}-{precision}-{seed}"
    words = [f"--cfg={cfg}", *flags.split(), f"--data={data_set(data, 'train', args)}"]
    words += [f"--precision={precision}", f"--seed={seed}", "--device=cpu", "--threads=1"]
    words += ["--tick=100", "--snap=1", f"--outdir={run}"]
    if cfg == "stylegan2":
        ganglion("train", *words, "--metrics=none", f"--tf32={int(precision != 'fp32')}")
        return [distance_from_held_out(run, args.data)]
    held_out = data_set(data, "t10k", args)
    ganglion("train", *words, f"--val-data={held_out}", f"--metrics={','.join(names)}")
    lines = [json.loads(line) for line in (run / "stats.jsonl").read_text().splitlines()]
    return [[line[name] for line in lines if name in line][-1] for name in names]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=EXPERIMENTS)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Score | Precision | Seeds 0, 1, 2 | Mean |\n|---|---|---|---|--:|")
    for cfg in [args.only] if args.only else EXPERIMENTS:
        _, _, precisions, names = EXPERIMENTS[cfg]
        for precision in "fp32", *precisions:
            table = np.array([scores(cfg, precision, seed, args) for seed in SEEDS])
            for name, found in zip(names, table.T, strict=True):
                each = ", ".join(f"{score:.4g}" for score in found)
                print(f"| {cfg} | {name} | {precision} | {each} | {found.mean():.4g} |", flush=True)


if __name__ == "__main__":
    main()
