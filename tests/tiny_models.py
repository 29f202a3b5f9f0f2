"""The smallest sensible network of each kind, for the tests that use a trained one."""

import re

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

STYLEGAN = "--cbase=128 --cmax=8 --z-dim=8 --w-dim=12 --map-depth=2 --batch=4 --aug=noaug"
TRANSLATOR = "--ngf=4 --ndf=4 --batch=2 --init-type=kaiming"
CLASSIFIER = "--width=8 --hidden=16 --batch=4 --wInit=kaiming --std=0.002,0.002,0.002 --kimg=0"

CLASSIFIER_SIDES = {
    "alexnet-towers": 64,
    "overfeat": 72,
    "vgg-b": 32,
    "vgg-e": 32,
    "vgg-bn": 32,
    "googlenet": 36,
    "googlenet-bn": 36,
    "nin-bn": 32,
    "squeezenet": 36,
}

# The flags, and the size of the pictures.
MODELS = {
    "stylegan2": (f"--cfg=stylegan2 {STYLEGAN} --cond=1 --glr=0.05", (32, 16)),
    "stylegan3-t": (f"--cfg=stylegan3-t {STYLEGAN} --kimg=0", (16, 16)),
    "stylegan3-r": (f"--cfg=stylegan3-r {STYLEGAN} --cmax=4 --kimg=0", (16, 16)),
    "r3gan": ("--cfg=r3gan --widths=16,8,8 --cardinality=4 --batch=4 --cond=1 --lr=0.02", (16, 16)),
    "lightweight": (
        "--cfg=lightweight --resolution=64 --fmap-max=8 --batch=2 --kimg=0",
        (64, 64),
    ),
    "stylegan2-pytorch": (
        "--cfg=stylegan2-pytorch --network-capacity=2 --fmap-max=8 --latent-dim=8 --style-depth=2 "
        "--batch=2 --attn-layers=2 --fq-layers=1,3 --fq-dict-size=5 --no-const --cl-reg --kimg=0",
        (16, 16),
    ),
    "lightweight-options": (
        "--cfg=lightweight --resolution=128 --fmap-max=16 --attn-res-layers=none --freq-chan-attn "
        "--batch=2 --kimg=0",
        (128, 128),
    ),
    "pix2pix": (
        f"--cfg=pix2pix {TRANSLATOR} --netG=unet_128 --resolution=128 --load-size=128",
        (128, 128),
    ),
    "cyclegan": (
        f"--cfg=cyclegan {TRANSLATOR} --netG=resnet_6blocks --resolution=36x32 --load-size=36x32",
        (36, 32),
    ),
    "alexnet-bn": (f"--cfg=alexnet-bn {CLASSIFIER} --resolution=64 --imageSize=64", (64, 64)),
    "vgg-a": (f"--cfg=vgg-a {CLASSIFIER} --resolution=32 --imageSize=32", (32, 32)),
    **{
        cfg: (f"--cfg={cfg} {CLASSIFIER} --resolution={side} --imageSize={side}", (side, side))
        for cfg, side in CLASSIFIER_SIDES.items()
    },
}


def edited(ganglion, network, pattern, value, folder):
    """The network as a safetensors file, with `value` in every tensor whose name matches."""
    path = folder / "edited.safetensors"
    ganglion("export", network, path)
    tensors, metadata = load_file(path), safe_open(path, "np").metadata()
    for name, tensor in tensors.items():
        if re.search(pattern, name):
            tensor[...] = value
    save_file(tensors, path, metadata)
    return path
