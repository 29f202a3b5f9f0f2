"""The split does not matter: seeded draws of a model, a batch, a rank count and a way to cut.

Adam hides a gradient of the wrong scale from the weights, so the rates are 0 and the optimisers'
moments are compared. GANGLION_DRAWS=200 runs that many draws.
"""

import functools
import os
import random

import numpy as np
import pytest

from harness import REFERENCE, write_pictures
from test_train import tensors

STYLEGAN = "--cbase=32 --cmax=4 --z-dim=6 --w-dim=5 --map-depth=1 --glr=0 --dlr=0"
TRANSLATOR = "--ngf=2 --ndf=2 --init-type=kaiming --lr=0"
RESNET = f"{TRANSLATOR} --netG=resnet_6blocks --resolution=28x24 --load-size=32"
CLASSIFIER = "--width=2 --hidden=24 --wInit=kaiming --LR=1e-30"
LIGHTWEIGHT = "--fmap-max=8 --attn-res-layers=none --gradient-accumulate-every=2 --learning-rate=0"
# Trained weights, since a new block's last layer is 0, and its others have no gradient.
R3GAN = f"--resume={REFERENCE}/import/r3gan/network.pkl --lr=0 --decay-kimg=0"
STYLED = "--network-capacity=1 --fmap-max=6 --latent-dim=5 --style-depth=1 --learning-rate=0"
STYLED += " --gradient-accumulate-every=2"
TOP_K = "--top-k-training --generator-top-k-gamma=0.01"

# Each model's flags, its data and its least batch. {group} stands for a divisor of the batch.
MODELS = [
    (f"--cfg=stylegan2 {STYLEGAN} --mbstd-group={{group}} --cond=1 --aug=fixed --p=0.6", 8, 1),
    (f"--cfg=stylegan3-t {STYLEGAN} --mbstd-group={{group}} --aug=noaug", 8, 1),
    (f"--cfg=stylegan3-r {STYLEGAN} --mbstd-group={{group}} --cmax=2 --aug=noaug", 8, 1),
    (f"--cfg=pix2pix {RESNET}", "pairs", 1),
    (f"--cfg=pix2pix {TRANSLATOR} --netG=unet_128 --resolution=128 --load-size=128", "pairs", 1),
    (f"--cfg=cyclegan {RESNET} --pool-size=1", "pairs", 1),
    (f"--cfg=cyclegan {RESNET} --norm=batch --gan-mode=wgangp", "pairs", 1),
    (f"--cfg=lightweight {LIGHTWEIGHT} --resolution=32 --aug-prob=0.7", 32, 2),
    (f"--cfg=alexnet {CLASSIFIER} --resolution=64 --imageSize=68", 32, 1),
    (f"--cfg=alexnet-bn {CLASSIFIER} --resolution=64 --imageSize=68", 32, 3),
    (f"--cfg=vgg-a {CLASSIFIER} --resolution=32 --imageSize=36", 32, 1),
    (f"--cfg=vgg-d {CLASSIFIER} --resolution=32 --imageSize=36 --hidden=1024", 32, 1),
    (f"--cfg=r3gan {R3GAN} --cond=1 --p=0.8", 32, 1),
    (f"--cfg=stylegan2-pytorch {STYLED} --aug-prob=0.7 --aug-types=lightcolor,cutout", 8, 1),
    (f"--cfg=stylegan2-pytorch {STYLED} --cl-reg --fq-layers=1 --rel-disc-loss {TOP_K}", 8, 2),
    (
        f"--cfg=stylegan2-pytorch {STYLED} --dual-contrast-loss --attn-layers=2 --no-const {TOP_K}",
        8,
        2,
    ),
    (f"--cfg=googlenet {CLASSIFIER} --resolution=36 --imageSize=40", 32, 1),
    (f"--cfg=nin-bn {CLASSIFIER} --resolution=36 --imageSize=40", 32, 3),
    (f"--cfg=squeezenet {CLASSIFIER} --width=16 --resolution=36 --imageSize=40", 32, 1),
]

# Each way to cut a rank's work gives flags. `budget(share)` lies that far from the least budget
# that fits towards what the uncut work takes.
CUTS = [
    lambda draw, budget: [],
    lambda draw, budget: [f"--batch-gpu={draw.randint(1, 2)}"],
    lambda draw, budget: [f"--memory={budget(0)}"],
    lambda draw, budget: [f"--memory={budget(draw.random())}"],
    lambda draw, budget: ["--factored=0"],
]

BATCHES = [1, 2, 3, 4, 6, 7]
RANKS = [1, 2, 2, 3, 3, 5]
STEPS = 2
TOLERANCE = 1e-4  # of a norm: sums of float32 in another order, through some thirty layers
COMMON = ["--metrics=none", "--device=cpu", "--threads=1", "--workers=1"]


@pytest.fixture(scope="module")
def data(ganglion, make_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for seed, side in enumerate("AB"):
        write_pictures(folder / "pictures" / side, 9, (32, 32), 3, 0, seed)
    ganglion("pack", folder / "pictures", folder / "pairs.h5", "--layout=paired")

    def path(kind):
        return folder / "pairs.h5" if kind == "pairs" else make_data(9, (kind, kind), classes=3)

    return path


@pytest.fixture(scope="module")
def state(ganglion, tmp_path_factory):
    @functools.cache
    def after_training(*flags, ranks=None):
        folder = tmp_path_factory.mktemp("run")
        ganglion("train", *flags, f"--outdir={folder}", ranks=ranks)
        return tensors(folder / "latest.h5")

    return after_training


def flags_of(model, batch, data):
    flags, kind, _ = model
    group = next(size for size in (4, 3, 2, 1) if batch % size == 0)
    words = flags.format(group=group).split()
    return [
        *words,
        *COMMON,
        f"--data={data(kind)}",
        f"--batch={batch}",
        f"--kimg={STEPS * batch * (2 if STYLED in flags else 1)}e-3",
    ]


def expect_same_state(found, expected, tolerance=TOLERANCE):
    """Tensors are judged by their own norm, but those that are all rounding (a bias before a
    normalisation has no gradient) by a share of their kind's."""
    assert found.keys() == expected.keys()
    kinds = {}
    for name in expected:
        kinds.setdefault(name.split(".")[0], []).append(name)
    assert any(kind.startswith(("adam_v/", "velocity/")) for kind in kinds)
    for kind, names in kinds.items():
        root = np.sqrt if kind.startswith("adam_v/") else np.float64  # back to a gradient's size
        norms = {name: np.linalg.norm(root(expected[name])) for name in names}
        whole = np.linalg.norm(list(norms.values()))
        assert whole > 0 or not kind.startswith(("adam_v/", "velocity/")), kind
        for name in names:
            error = np.linalg.norm(root(found[name]) - root(expected[name]))
            assert error <= tolerance * max(norms[name], 0.1 * whole), name


@pytest.mark.parametrize(("model", "batch"), [(0, 2), (3, 1), (10, 1)])
def test_a_phase_of_one_sample_counts_once_on_three_ranks(state, data, model, batch):
    """StyleGAN2's path length takes half of the batch."""
    flags = flags_of(MODELS[model], batch, data)
    expect_same_state(state(*flags, ranks=3), state(*flags))


def seeds():
    if "GANGLION_DRAWS" in os.environ:
        return range(int(os.environ["GANGLION_DRAWS"]))
    return [pytest.param(seed, marks=pytest.mark.slow) for seed in range(len(MODELS))]


@pytest.mark.parametrize("seed", seeds())
def test_any_split_gives_the_gradients_of_one_rank(ganglion, state, data, seed):
    draw = random.Random(seed)
    model = MODELS[seed % len(MODELS)]
    flags = flags_of(model, draw.choice([size for size in BATCHES if size >= model[2]]), data)
    flags.append("--bands=1")  # they round differently; see test_bands.py
    ranks = draw.choice(RANKS)

    def budget(share):
        plan = ["plan", *flags, f"--ranks={ranks}", "--json"]
        least = ganglion.json(*plan, "--memory=1K", status=1)["min_memory"]
        most = ganglion.json(*plan)["rank_bytes"][0] if share else least
        return least + int(share * max(most - least, 0))

    cut = draw.choice(CUTS if ranks > 1 else CUTS[1:])(draw, budget)
    print(*flags, *cut, f"on {ranks} ranks")
    expect_same_state(state(*flags, *cut, ranks=ranks if ranks > 1 else None), state(*flags))
