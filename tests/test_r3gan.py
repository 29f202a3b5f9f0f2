"""R3GAN's presets, flags and files. Its mathematics is in the reference cases."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import REFERENCE
from test_import import expect_same_picture
from test_train import stats, tensors

TINY = (
    "--cfg=r3gan",
    "--widths=8,8,4",
    "--blocks=1",
    "--metrics=none",
    "--device=cpu",
    "--threads=1",
)


@pytest.mark.parametrize(
    ("flags", "batch", "g", "d"),
    [
        ("--preset=CIFAR10 --cond=1 --classes=10", 512, 20_781_952, 21_280_512),
        ("--preset=FFHQ-64", 256, 22_429_824, 22_381_440),
        ("--resolution=256", 64, 23_057_952, 23_009_568),
        ("--preset=ImageNet-32 --cond=1 --classes=1000", 4096, 82_914_304, 86_548_992),
        ("--preset=ImageNet-64 --cond=1 --classes=1000 --batch=8", 8, 103_570_432, 107_205_120),
    ],
)
def test_the_networks_have_the_papers_sizes(ganglion, flags, batch, g, d):
    plan = ganglion.json(
        "plan", "--json", "--cfg=r3gan", *flags.split(), "--device=cuda", "--ranks=8"
    )
    assert plan["parameters"] == {"G": g, "D": d}
    assert plan["images_per_step"] == batch


def test_ffhq_256_fits_eight_gpus_of_12_gib(ganglion):
    flags = "--cfg=r3gan", "--preset=FFHQ-256", "--device=cuda", "--ranks=8", "--memory=12G"
    plan = ganglion.json("plan", "--json", *flags)
    assert max(plan["rank_bytes"]) <= 12 << 30
    assert plan["recompute_overhead"] == 0
    assert plan["gflop_per_image"] < 12.5 * 57.6  # the original takes 19 passes of that


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--preset=FFHQ-64 --resolution=32", "is for pictures of 64x64, not 32x32"),
        ("--resolution=28", "--resolution=32"),
        ("--resolution=32x16", "square"),
        ("--resolution=16 --widths=8", "needs 3 numbers"),
        ("--resolution=16 --blocks=1,2", "one number, or 3 numbers"),
        ("--resolution=16 --widths=8,,8", "numbers from 1"),
        ("--resolution=16 --widths=8,8,6 --cardinality=8", "at side 16"),
    ],
)
def test_networks_that_cannot_be_are_refused(ganglion, flags, saying):
    ganglion.refuses("plan", "--cfg=r3gan", *flags.split(), saying=saying)


def test_schedules_follow_the_first_start_and_the_smaller_micro_batch_counts(
    ganglion, tiny_data, tmp_path
):
    where = f"--data={tiny_data}", f"--outdir={tmp_path}"
    first = "--batch=4", "--lr=0.004", "--g-batch-gpu=2", "--d-batch-gpu=1", "--kimg=0.008"
    ganglion("train", *TINY, *where, *first)
    ganglion("train", *where, "--kimg=0.012")
    options = json.loads((tmp_path / "options.json").read_text())
    expected = {"decay-kimg": 0.0016, "ema-kimg": 0.00004, "lr-end": 0.001, "p": 0.55}
    expected |= {"gamma": 1 / 32, "gamma-end": 1 / 320, "batch-gpu": 1}
    assert {name: options[name] for name in expected} == pytest.approx(expected)
    assert stats(tmp_path)[-1]["step"] == 3


def test_weights_start_as_fixup_has_them(ganglion, tiny_data, tmp_path):
    where = f"--data={tiny_data}", f"--outdir={tmp_path}"
    ganglion("train", *TINY, *where, "--widths=64,64,32", "--cond=1", "--kimg=0")
    found = tensors(tmp_path / "latest.h5")
    gain = (2 / 1.04) ** 0.5 * 3**-0.25
    for name, deviation in {
        "G.Model.MainLayers.0.Layers.0.Basis": 1,
        "G.Model.MainLayers.0.Layers.0.LinearLayer.weight": 128**-0.5,
        "G.Model.MainLayers.1.Layers.1.LinearLayer1.Layer.weight": gain / 8,
        "D.Model.MainLayers.1.Layers.0.LinearLayer2.Layer.weight": gain / 12,
        "D.Model.MainLayers.1.Layers.0.LinearLayer3.Layer.weight": 0,
        "D.Model.MainLayers.2.Layers.1.Basis.weight": 1 / 4,
        "D.Model.EmbeddingLayer.weight": 3**-0.5 / 8,
    }.items():
        assert np.std(found[name]) == pytest.approx(deviation, rel=0.15), name


def test_a_pickle_gives_the_originals_pictures_and_survives_an_export(ganglion, tmp_path):
    theirs, network = REFERENCE / "import/r3gan", tmp_path / "network.h5"
    ganglion("import", theirs / "network.pkl", network)
    ganglion("export", network, tmp_path / "weights.safetensors")
    assert {name.split(".")[0] for name in load_file(tmp_path / "weights.safetensors")} == {
        "G",
        "D",
        "G_ema",
    }
    ganglion("import", tmp_path / "weights.safetensors", network)
    ganglion("generate", f"--network={network}", "--seeds=0-3", "--outdir", tmp_path)
    for seed in range(4):
        expect_same_picture(tmp_path / f"seed{seed:04}.png", theirs / f"seed{seed:04}.png")
