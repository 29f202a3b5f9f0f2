"""What the tests of data share: tiny models, and files as users write them."""

import json

import h5py
import numpy as np

BRIEFLY = ["--batch=2", "--kimg=0.002", "--metrics=none", "--threads=1"]
STYLEGAN = ["--cfg=stylegan2", "--cbase=64", "--cmax=4", "--z-dim=4", "--w-dim=4", "--aug=noaug"]
STYLEGAN += ["--map-depth=1", *BRIEFLY]
VGG = ["--cfg=vgg-a", "--resolution=32", "--imageSize=32", "--width=2", "--hidden=8", *BRIEFLY]
PIX2PIX = ["--cfg=pix2pix", "--netG=resnet_6blocks", "--ngf=2", "--ndf=2", *BRIEFLY]


def own_file(path, images, value_range=None, **storage):
    with h5py.File(path, "w") as file:
        array = file.create_dataset("images", data=images, **storage)
        if value_range is not None:
            array.attrs["range"] = value_range
    return path


def run_json(checkpoint):
    with h5py.File(checkpoint) as file:
        return json.loads(file["run.json"][()])


def trained_on(run):
    return run_json(run / "latest.h5")["options"]["trained_on"]


def ramps(count, side=8):
    """Floats from 0 to 1, [count, side, side, 1], that depend on no random generator."""
    return (np.arange(count * side * side) * 37 % 251 / 250).astype("f4").reshape(-1, side, side, 1)
