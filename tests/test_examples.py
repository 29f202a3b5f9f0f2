"""The programs of docs/examples, built outside the checkout against an installed tree."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

from harness import ROOT, Program, write_pictures
from rig_harness import OnRig, counts, needs_rig
from runs import tensors

FLAGS = "--cfg=dcgan", "--width=4", "--batch=5", "--metrics=none"


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "docs/examples", folder / "source")
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Wno-missing-field-initializers -Werror"
    Program("cmake")("-S", folder / "source", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    Program("cmake")("--build", folder)
    return folder


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    write_pictures(folder, 12, (20, 16), 3, 0, 1)
    return folder


@pytest.mark.parametrize("model", ["stylegan2", "stylegan3-t"])
def test_draw_gives_the_pixels_of_generate(examples, ganglion, trained, tmp_path, model):
    network = trained(model)[0]
    result = Program(examples / "draw")(network, 7, tmp_path / "7.pnm")
    assert result.stdout + result.stderr == ""
    flags = ["--class=0"] * (model == "stylegan2")
    ganglion("generate", f"--network={network}", "--seeds=7", f"--outdir={tmp_path}", *flags)
    ours, theirs = (np.asarray(Image.open(tmp_path / name)) for name in ("7.pnm", "seed0007.png"))
    assert ours.std() > 2
    assert np.array_equal(ours, theirs)


def test_dcgan_is_short():
    assert len((ROOT / "docs/examples/dcgan.c").read_text().splitlines()) < 150


def test_dcgan_trains_continues_and_draws(examples, pictures, ganglion, tmp_path):
    dcgan, run = Program(examples / "dcgan"), tmp_path / "run"
    dcgan("train", *FLAGS, f"--data={pictures}", f"--outdir={run}", "--kimg=0.005", ranks=2)
    dcgan("train", f"--outdir={run}", "--kimg=0.01")
    dcgan("train", *FLAGS, f"--data={pictures}", f"--outdir={tmp_path / 'alone'}", "--kimg=0.01")
    split, alone = (
        np.frombuffer(tensors(folder / "latest.h5")["adam_m/G.up0.weight"], np.float32)
        for folder in (run, tmp_path / "alone")
    )
    assert np.linalg.norm(split - alone) < 1e-4 * np.linalg.norm(alone)  # the order of sums differs

    draw = "generate", f"--network={run}", "--seeds=3", f"--outdir={tmp_path}"
    dcgan(*draw)
    assert Image.open(tmp_path / "seed0003.png").size == (16, 16)
    ganglion.refuses(*draw, saying="dcgan, is not one of this program's")
    ganglion.refuses("train", f"--outdir={run}", saying="dcgan, is not one of this program's")


@needs_rig
@pytest.mark.slow
def test_dcgan_has_the_same_gradients_on_the_rig(examples, pictures, tmp_path):
    moments = []
    for dcgan, device in (
        (OnRig(examples / "dcgan", trials=1), "cuda"),
        (Program(examples / "dcgan"), "cpu"),
    ):
        where = f"--data={pictures}", f"--outdir={tmp_path / device}", f"--device={device}"
        dcgan("train", *FLAGS, *where, "--kimg=0.01", "--precision=fp32", "--nobench", ranks=2)
        state = tensors(tmp_path / device / "latest.h5")
        moments.append(np.frombuffer(state["adam_m/G.up0.weight"], np.float32))
    assert np.linalg.norm(moments[0] - moments[1]) < 1e-4 * np.linalg.norm(moments[1])


@needs_rig
@pytest.mark.slow
def test_dcgan_gets_compiled_maps(examples, tmp_path):
    dcgan = OnRig(examples / "dcgan", dry=1, trials=0, nvrtc=1, report=tmp_path / "counts")
    dcgan("bench", "--cfg=dcgan", "--resolution=16", "--iterations=1", "--nobench")
    seen = counts(tmp_path / "counts")
    assert seen["maps_compiled_at_start"] > 0
    assert seen["interpreted_small_maps"] + seen["interpreted_large_maps"] == 0


def test_the_tutorials_loss_builds_with_pkg_config_and_trains(prefix, tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    (tmp_path / "smooth.c").write_text(re.search(r"smooth.c -->\n```c\n(.*?)```", page, re.S)[1])
    env = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = Program("pkg-config")("--cflags", "--libs", "ganglion-model", env=env).stdout
    Program("cc")("-std=c11", "smooth.c", "-o", "smooth", *shlex.split(flags), cwd=tmp_path)

    write_pictures(tmp_path / "data/A", 2, (32, 32), 3, 0, 1)
    write_pictures(tmp_path / "data/B", 2, (32, 32), 3, 0, 2)
    small = "--netG=resnet_6blocks", "--ngf=2", "--ndf=2", "--kimg=0.002", "--metrics=none"
    train = "train", "--cfg=smooth", "--data=data", "--outdir=run", *small
    Program(tmp_path / "smooth")(*train, cwd=tmp_path)
    last = (tmp_path / "run/stats.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["roughness"] > 0
