"""The optimisers against plain NumPy, from a checkpoint after each step.

A twin run whose optimiser has no memory tells each step's gradient. Twins share their gradients
only while the weights stand still, so the moments are checked at a rate of nothing, and the
weights' steps at a real one. tests/unit/test_loss_scale.c has the loss scale of fp16.
"""

import numpy as np
import pytest

from harness import write_pictures
from test_train import tensors

STEPS = 4
PIX2PIX = "--cfg=pix2pix --ngf=2 --ndf=2 --netG=resnet_6blocks --resolution=24 --load-size=28"
VGG = "--cfg=vgg-a --width=2 --hidden=24 --wInit=kaiming --resolution=32 --imageSize=36"


@pytest.fixture
def states(ganglion, make_data, tmp_path_factory):
    """The state before the first step, and after each."""
    pairs = tmp_path_factory.mktemp("pairs")
    for seed, side in enumerate("AB"):
        write_pictures(pairs / side, 5, (28, 28), 3, 0, seed)

    def train(model, *flags, ranks=None):
        folder = tmp_path_factory.mktemp("run")
        data = pairs if model == PIX2PIX else make_data(9, (32, 32), classes=3)
        words = ["train", *model.split(), f"--data={data}", f"--outdir={folder}", "--batch=3"]
        words += ["--metrics=none", "--device=cpu", "--threads=1", "--keep=100", *flags]
        ganglion(*words, "--kimg=0")
        ganglion(*words, f"--kimg={3 * STEPS}e-3", "--checkpoint-minutes=1e-6", ranks=ranks)
        found = [tensors(folder / f"checkpoint-{3 * step:010d}.h5") for step in range(STEPS + 1)]
        return [{name: np.float64(x) for name, x in state.items()} for state in found]

    return train


def flat(state, kind, like):
    """All the tensors `kind`NAME, for which there is a moment `like`NAME."""
    names = sorted(name.removeprefix(like) for name in state if name.startswith(like))
    return np.concatenate([state[kind + name].ravel() for name in names])


def expect_close(found, expected, roundings):
    assert np.linalg.norm(expected) > 0
    assert np.linalg.norm(found - expected) <= roundings * 2**-24 * np.linalg.norm(expected)


def test_adams_moments_follow_the_gradients(states):
    twin = states(PIX2PIX, "--lr=0", "--beta1=1e-20")
    m = v = 0
    for state, other in zip(states(PIX2PIX, "--lr=0", "--beta1=0.7")[1:], twin[1:], strict=True):
        g = flat(other, "adam_m/", "adam_m/")
        m, v = 0.7 * m + 0.3 * g, 0.999 * v + 0.001 * g * g
        expect_close(flat(state, "adam_m/", "adam_m/"), m, 8)
        expect_close(flat(state, "adam_v/", "adam_m/"), v, 8)


def test_adam_steps_by_its_unbiased_moments(states):
    """1 - 0.999^t loses ten bits in float32, and its root half of that error."""
    run = states(PIX2PIX, "--lr=0.01", "--beta1=0.7", ranks=2)
    for t in range(1, STEPS + 1):
        m = flat(run[t], "adam_m/", "adam_m/") / (1 - 0.7**t)
        v = flat(run[t], "adam_v/", "adam_m/") / (1 - 0.999**t)
        step = flat(run[t], "", "adam_m/") - flat(run[t - 1], "", "adam_m/")
        expect_close(step, -0.01 * m / (np.sqrt(v) + 1e-8), 1024)


def test_sgds_velocity_takes_the_gradient_and_the_decay(states):
    twin = states(VGG, "--LR=1e-30", "--momentum=0", "--weightDecay=0")
    run = states(VGG, "--LR=1e-30", "--momentum=0.8", "--weightDecay=0.03")
    v = 0
    for state, other in zip(run[1:], twin[1:], strict=True):
        v = 0.8 * v + flat(other, "velocity/", "velocity/") + 0.03 * flat(state, "", "velocity/")
        expect_close(flat(state, "velocity/", "velocity/"), v, 8)


def test_sgd_steps_by_its_velocity(states):
    run = states(VGG, "--LR=0.02", ranks=2)
    for before, after in zip(run, run[1:], strict=False):
        moved = flat(before, "", "velocity/") - 0.02 * flat(after, "velocity/", "velocity/")
        expect_close(flat(after, "", "velocity/"), moved, 2)
        assert np.any(moved != flat(before, "", "velocity/"))
