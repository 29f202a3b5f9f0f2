"""The runs in tests/formats/runs-*.tar.xz: one of each model, as small as it comes."""

import json

import h5py
import numpy as np

STYLEGAN = "--data=classes.h5 --cbase=32 --cmax=2 --z-dim=4 --w-dim=4 --map-depth=1 --batch=2"
TRANSLATOR = "--data=pairs.h5 --ngf=1 --ndf=1 --netG=resnet_6blocks --batch=2 --pool-size=2"
CLASSIFIER = "--data=classes.h5 --width=1 --hidden=4 --batch=2 --wInit=kaiming"
RUNS = {
    "stylegan2": f"{STYLEGAN} --cond=1",
    "stylegan3-t": f"{STYLEGAN} --aug=fixed",
    "stylegan3-r": f"{STYLEGAN} --aug=noaug",
    "pix2pix": f"{TRANSLATOR} --n-epochs=1 --n-epochs-decay=3",
    "cyclegan": TRANSLATOR,
    "lightweight": "--data=classes.h5 --fmap-max=8 --batch=2 --gradient-accumulate-every=1",
    "alexnet": f"{CLASSIFIER} --resolution=64",
    "alexnet-bn": f"{CLASSIFIER} --resolution=64",
    "vgg-a": f"{CLASSIFIER} --resolution=32",
    "vgg-d": f"{CLASSIFIER} --resolution=32",
}


def outcome(folder):
    """The last tick's losses, and the length of each kind of moment."""
    line = json.loads((folder / "stats.jsonl").read_text().splitlines()[-1])
    found = {key: value for key, value in line.items() if key.startswith(("loss_", "step"))}
    with h5py.File(folder / "latest.h5") as file:
        for kind in {"adam_m", "adam_v", "velocity"} & set(file):
            found[kind] = float(np.linalg.norm([np.linalg.norm(x) for x in file[kind].values()]))
    return found
