"""Trains a small network, exports it, and has the original program open it and draw. No part of
the suite, since it needs PyTorch, a checkout of that program and what the program imports.

    python tests/crosscheck_originals.py ORIGINAL [CHECKOUT]

ORIGINAL is one of those in the table at the end. torchvision is taken as installed. No GPU is
needed: whatever an original sends to one stays on the CPU.
"""

import contextlib
import json
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from harness import BUILD, Program, write_pictures

ganglion = Program(BUILD / "ganglion")
SEEDS = (0, 1)
STYLEGAN = "--cbase=256 --cmax=16 --z-dim=8 --w-dim=12 --aug=noaug --batch=4 --glr=0.05"
TRANSLATOR = "--ngf=4 --ndf=4 --batch=2 --init-type=kaiming"


def train(folder, flags, side, classes=0):
    if "--ngf" in flags:
        for seed, domain in enumerate("AB"):
            write_pictures(folder / "pictures" / domain, 4, (side, side), 3, 0, seed)
    else:
        write_pictures(folder / "pictures", 12, (side, side), 3, classes, 0)
    where = f"--data={folder / 'pictures'}", f"--outdir={folder / 'run'}"
    ganglion("train", "--kimg=0.008", "--metrics=none", "--threads=1", *flags.split(), *where)
    return folder / "run"


def export(run, path):
    return ganglion("export", run, path).stdout


def generate(run, folder, *flags):
    ganglion("generate", f"--network={run}", "--seeds=0,1", f"--outdir={folder}", *flags)
    return read_seeds(folder)


def read_seeds(folder):
    return np.stack([Image.open(folder / f"seed{seed:04}.png") for seed in SEEDS])


def latents(length):
    rows = [np.random.RandomState(seed).randn(length) for seed in SEEDS]
    return torch.tensor(np.stack(rows), dtype=torch.float32)


def as_bytes(pictures):
    return (pictures.clamp(0, 1) * 255).round().permute(0, 2, 3, 1).numpy()


def run_script(path, *words):
    with mock.patch.object(sys, "argv", [str(path), *map(str, words)]):
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise


@contextlib.contextmanager
def cuda_on_the_cpu():
    def to_cpu(move):
        return lambda self, *to, **how: move(self, *map(cpu_for_cuda, to), **how)

    def cpu_for_cuda(value):
        return "cpu" if str(value).startswith("cuda") else value

    def zeros(*shape, make=torch.zeros, device=None, **how):
        return make(*shape, **how)

    with (
        mock.patch.object(torch.nn.Module, "cuda", lambda self, *_: self),
        mock.patch.object(torch.nn.Module, "to", to_cpu(torch.nn.Module.to)),
        mock.patch.object(torch.Tensor, "to", to_cpu(torch.Tensor.to)),
        mock.patch.object(torch, "zeros", zeros),
    ):
        yield


def import_as_if_on_a_gpu(name):
    for first in ("torchvision", "kornia"):
        __import__(first)
    sys.modules.update(aim=mock.MagicMock(), fire=mock.Mock())  # a dashboard, and the command line
    with mock.patch.object(torch.cuda, "is_available", return_value=True):
        return __import__(name)


def check_gen_images(checkout, folder, flags, drawing):
    run, path = train(folder, flags, 32, classes=3), folder / "network.pkl"
    export(run, path)
    words = f"--network={path}", "--seeds=0,1", f"--outdir={folder / 'theirs'}", *drawing.split()
    with cuda_on_the_cpu():
        run_script(checkout / "gen_images.py", *words)

    # The loader is not strict, so make sure that every tensor arrived, in D too.
    with path.open("rb") as file:
        loaded = __import__("legacy").load_network_pkl(file)
    theirs = {f"{k}.{n}": x for k in ("G", "D", "G_ema") for n, x in loaded[k].state_dict().items()}
    torch.save(theirs, folder / "again.pt")
    bodies = []
    for source in (run, folder / "again.pt"):
        export(source, folder / "tensors.safetensors")
        data = (folder / "tensors.safetensors").read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        places = {k: v.get("data_offsets") for k, v in json.loads(data[8:start]).items()}
        bodies.append({k: data[start:][slice(*at)] for k, at in places.items() if at})
    assert bodies[0] == bodies[1]
    return generate(run, folder / "ours", *drawing.split()), read_seeds(folder / "theirs")


def check_test_py(checkout, folder, flags, side, suffix):
    run = train(folder, f"{TRANSLATOR} {flags} --resolution={side} --load-size={side}", side)
    said = export(run, folder / f"checkpoints/mine/latest_net_G{suffix}.pth")
    advised = said.split("Give test.py ")[1].rstrip(".\n").split()
    pictures = folder / "pictures/A"
    run_script(
        checkout / "test.py",
        *f"--dataroot {pictures} --checkpoints_dir {folder / 'checkpoints'} --name mine".split(),
        *f"--results_dir {folder} --model_suffix={suffix} --preprocess none --eval".split(),
        *["--gpu_ids=-1", *advised],
    )
    way = ["--direction=BtoA"] if suffix == "_B" else []
    files = f"--input={pictures}", f"--outdir={folder / 'ours'}"
    ganglion("translate", f"--network={run}", *files, "--eval", *way)
    theirs = folder / "mine/test_latest/images/0000_fake.png"
    return np.array(Image.open(folder / "ours/0000.png")), np.array(Image.open(theirs))


def load_trainer(package, folder, run, **arguments):
    export(run, folder / "models/default/model_1.pt")
    trainer = import_as_if_on_a_gpu(package).Trainer(base_dir=folder, **arguments)
    with cuda_on_the_cpu():
        trainer.load()
    return trainer.GAN.eval()


def check_lightweight(checkout, folder, flags, side):
    run = train(folder, f"--cfg=lightweight --batch=2 --resolution={side} {flags}", side)
    gan = load_trainer("lightweight_gan", folder, run, antialias="--antialias" in flags)
    with mock.patch.object(torch, "randn", torch.zeros):
        theirs = gan.GE(latents(256))
    return generate(run, folder / "ours", "--noise-mode=none", "--trunc=1"), as_bytes(theirs)


def check_stylegan2_pytorch(checkout, folder, flags):
    small = "--batch=2 --resolution=32 --network-capacity=2 --gradient-accumulate-every=1"
    run = train(folder, f"--cfg=stylegan2-pytorch {small} {flags}", 32)
    gan = load_trainer("stylegan2_pytorch", folder, run)
    styles = gan.SE(latents(512))[:, None].expand(-1, gan.GE.num_layers, -1)
    theirs = gan.GE(styles, torch.full((len(SEEDS), 32, 32, 1), 0.5))  # the noise's mean
    return generate(run, folder / "ours", "--noise-mode=none", "--trunc=1"), as_bytes(theirs)


def check_torchvision(checkout, folder, cfg):
    """For pictures it has the classes' probabilities, stretched over the range of a byte."""
    normal = "--mean=0.4,0.5,0.6 --std=0.2,0.3,0.2 --imageSize=224 --wInit=kaiming"
    run = train(folder, f"--cfg={cfg} --batch=1 --kimg=0.001 --LR=0.0001 {normal}", 224, classes=3)
    name = export(run, folder / "network.pth").split("torchvision.models.")[1].split("(")[0]
    model = __import__("torchvision").models.get_model(name, num_classes=3).eval()
    model.load_state_dict(torch.load(folder / "network.pth"))
    picture = folder / "pictures/class0/0000.png"
    pixels = (np.array(Image.open(picture)) / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.2]
    theirs = model(torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]).softmax(1)[0]
    said = ganglion.json(
        "classify", f"--network={run}", f"--input={picture.parent}", "--top=3", "--json"
    )
    ours = {x["class"]: x["probability"] for x in said["pictures"][0]["top"]}
    stretch = 255 / np.ptp(list(ours.values()))
    return stretch * np.array([ours[k] for k in range(3)]), stretch * theirs.double().numpy()


ORIGINALS = {
    "stylegan3": [
        (check_gen_images, f"--cfg=stylegan2 {STYLEGAN} --cond=1", "--class=1 --trunc=0.7"),
        (check_gen_images, f"--cfg=stylegan2 {STYLEGAN} --fp32 --map-depth=3", ""),
        (check_gen_images, f"--cfg=stylegan3-t {STYLEGAN}", "--trunc=0.7"),
        (check_gen_images, f"--cfg=stylegan3-r {STYLEGAN} --cond=1", "--class=2 --rotate=20"),
    ],
    "r3gan": [
        (check_gen_images, "--cfg=r3gan --widths=16,16,8,8 --cardinality=4 --batch=4", ""),
        (check_gen_images, "--cfg=r3gan --widths=32,16,8,8 --batch=4 --cond=1", "--class=1"),
    ],
    "pytorch-CycleGAN-and-pix2pix": [
        (check_test_py, "--cfg=pix2pix --netG=unet_128", 128, ""),
        (check_test_py, "--cfg=pix2pix --netG=resnet_6blocks", 32, ""),
        (check_test_py, "--cfg=cyclegan", 32, "_A"),
        (check_test_py, "--cfg=cyclegan --netG=resnet_6blocks", 32, "_B"),
    ],
    "lightweight-gan": [  # the first Trainer without --antialias removes the blur for good
        (check_lightweight, "--fmap-max=32 --antialias --freq-chan-attn", 128),
        (check_lightweight, "--fmap-max=8 --antialias --attn-res-layers=none", 512),
        (check_lightweight, "--fmap-max=16 --disc-output-size=5", 64),
    ],
    "stylegan2-pytorch": [
        (check_stylegan2_pytorch, ""),
        (check_stylegan2_pytorch, "--attn-layers=1 --fq-layers=2 --no-const --lr-mlp=0.05"),
    ],
    "torchvision": [(check_torchvision, "alexnet"), (check_torchvision, "vgg-a")],
}


def main(original, checkout="."):
    checkout = Path(checkout).resolve()
    sys.path.insert(0, str(checkout))
    torch.set_grad_enabled(False)
    for check, *case in ORIGINALS[original]:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
            ours, theirs = check(checkout, Path(folder), *case)
        assert ours.shape == theirs.shape
        worst = np.abs(ours.astype(float) - theirs).max()
        print(f"{case}: differs by {worst:.3g} of 255, over a range of {np.ptp(ours):.3g}")
        assert worst <= 1 < np.ptp(ours) / 4


if __name__ == "__main__":
    main(*sys.argv[1:])
