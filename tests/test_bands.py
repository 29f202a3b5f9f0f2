"""Ranks that share each picture by rows get the results of a rank that has it alone."""

# Fixtures come from other files.
# ruff: noqa: F811

import json
import re

import numpy as np
import pytest
from PIL import Image

from harness import BUILD, Program
from reference_harness import expect_case
from rig_harness import OnRig, counts, needs_rig
from test_cuda_cases import replay_for
from test_split import MODELS, data, expect_same_state, flags_of, state  # noqa: F401
from test_train import tensors
from test_translate import save, translate  # noqa: F401

ON_CPU = "--device=cpu", "--threads=1"
# Bands, unlike other splits, change the rounding of a forward pass. Where that moves one value
# across the kink of a rectifier or of |x|, these tiny networks' gradients change by parts in 1000.
KINK = 1e-2
slow = pytest.mark.slow


@pytest.mark.parametrize("ranks", [3, pytest.param(4, marks=slow)])
def test_no_bands_change_a_random_graph(ranks):
    assert (
        "exchanged halos" in Program(BUILD / "unit/test_compile")("--threads=1", ranks=ranks).stdout
    )


QUICK = "ada", "alexnet-bn", "cyclegan", "pix2pix", "stylegan2"
OTHERS = "googlenet-bn", "lightweight-512", "pix2pix-resnet", "r3gan", "stylegan3-t", "vgg-a"


@pytest.mark.parametrize(
    ("case", "bands", "ranks"),
    [(case, 3, 3) for case in QUICK]
    + [pytest.param(case, 2, 4, marks=slow) for case in QUICK]
    + [pytest.param(case, 3, 3, marks=slow) for case in OTHERS],
)
def test_a_case_passes_in_bands(replay, case, bands, ranks, tmp_path):
    expect_case(replay, case, tmp_path, *ON_CPU, f"--bands={bands}", ranks=ranks)


@pytest.mark.parametrize(
    ("model", "batch", "bands", "ranks"),
    [
        (5, 1, 3, 3),
        pytest.param(5, 3, 2, 4, marks=slow),
        pytest.param(0, 2, 2, 4, marks=slow),
        pytest.param(3, 1, 2, 2, marks=slow),
        pytest.param(4, 1, 3, 3, marks=slow),
        pytest.param(9, 3, 2, 2, marks=slow),
    ],
)
def test_training_in_bands_gives_the_state_of_one_rank(state, data, model, batch, bands, ranks):
    """That includes the random draws, and CycleGAN's pools."""
    flags = flags_of(MODELS[model], batch, data)
    expect_same_state(state(*flags, f"--bands={bands}", ranks=ranks), state(*flags), KINK)


def test_a_run_continues_with_other_bands(ganglion, state, data, tmp_path):
    flags = [*flags_of(MODELS[5], 1, data), "--pool-size=3", "--kimg=0.006"]
    for images, bands in (2, 3), (4, 2), (6, 1):
        length = f"--kimg={images / 1000}"
        ganglion("train", *flags, length, f"--bands={bands}", f"--outdir={tmp_path}", ranks=bands)
    expect_same_state(tensors(tmp_path / "latest.h5"), state(*flags), KINK)


def test_bands_that_do_not_divide_the_ranks_are_refused(ganglion):
    ganglion.refuses("plan", "--cfg=pix2pix", "--ranks=3", "--bands=2", saying="a multiple of 2")


def plan(ganglion, *flags):
    return ganglion.json("plan", "--cfg=cyclegan", "--netG=resnet_6blocks", "--json", *flags)


def test_idle_cpu_ranks_take_bands_and_share_the_memory(ganglion):
    one, two = (plan(ganglion, *ON_CPU, f"--ranks={ranks}") for ranks in (1, 2))
    assert two["bands"] == 2
    assert two["activation_bytes"] <= 0.6 * one["activation_bytes"]
    assert two["data_bytes"] <= 0.6 * one["data_bytes"]
    assert two["band_exchanges_per_step"] > 0 == one["band_exchanges_per_step"]


@pytest.mark.parametrize(("side", "bands"), [(256, 1), (2048, 2)])
def test_gpus_take_bands_only_where_they_pay(ganglion, side, bands):
    assert plan(ganglion, "--device=cuda", "--ranks=2", f"--resolution={side}")["bands"] == bands


@needs_rig
@pytest.mark.parametrize(
    ("case", "bands", "order"),
    [("stylegan2", 2, "reverse"), pytest.param("cyclegan", 3, "forward", marks=slow)],
)
def test_a_case_passes_in_bands_on_the_rig(case, bands, order, tmp_path):
    replay = replay_for(case, order=order, report=tmp_path / "counts")
    expect_case(replay, case, tmp_path, "--nobench", f"--bands={bands}", ranks=bands)
    assert counts(tmp_path / "counts")["send_groups"] > 0


def least_budget(program, *words):
    refusal = program.refuses(*words, "--memory=1K", saying="smallest budget")
    return re.search(r"--memory=\d+[KM]", refusal.stderr)[0]


def expect_same_pictures(found, expected):
    assert found.keys() == expected.keys()
    for name, pixels in expected.items():
        assert pixels.std() > 10
        assert np.abs(found[name].astype(int) - pixels).max() <= 1, name


@pytest.mark.parametrize(("model", "size"), [("cyclegan", (250, 333)), ("pix2pix", (256, 1100))])
def test_tiles_fit_a_quarter_of_the_memory_and_show_no_seams(
    ganglion,
    trained,
    translate,
    tmp_path,
    model,
    size,
):
    """The ResNet has instance norm; the U-Net has batch norm, dropout and layers of few rows."""
    save(tmp_path / "in/a.png", size)
    words = f"--network={trained(model)[0]}", f"--input={tmp_path}/in", f"--outdir={tmp_path}/none"
    least = least_budget(ganglion, "translate", *words, "--threads=1")
    said = ganglion("translate", *words, "--threads=1", least).stdout
    whole, tile = (
        float(number) * {"K": 1, "M": 1024}[unit]
        for number, unit in re.findall(r"([\d.]+) ([KM])iB", re.search(".*tiles.*", said)[0])
    )
    assert tile <= whole / 4
    expect_same_pictures(translate(model, least), translate(model))


def test_ranks_translate_in_bands(translate, tmp_path):
    """Two groups take three pictures of one size, one of another and one of too few rows."""
    for name, size in zip("abcde", [(50, 61), (50, 61), (51, 62), (44, 30), (9, 1)], strict=True):
        save(tmp_path / f"in/{name}.png", size, seed=ord(name))
    expect_same_pictures(translate("cyclegan", "--bands=2", ranks=4), translate("cyclegan"))


@slow
def test_a_run_whose_picture_fits_no_rank_takes_bands_and_scores_in_tiles(ganglion, data, tmp_path):
    flags = [
        *flags_of(MODELS[5], 2, data),
        "--metrics=swd",
        "--resolution=64x256",
        "--load-size=64x256",
    ]
    least = ganglion.json("plan", *flags, "--ranks=2", "--json", "--memory=1K", status=1)
    assert least["bands"] == 2
    scores = []
    for name, budget in ("tight", least["min_memory"]), ("roomy", "1G"):
        said = ganglion(
            "train", *flags, f"--memory={budget}", f"--outdir={tmp_path / name}", ranks=2
        )
        assert ("Bands: 2" in said.stdout) == (name == "tight")
        lines = (tmp_path / name / "stats.jsonl").read_text().splitlines()
        scores.append(json.loads(lines[-1])["swd"])
    assert scores[0] == pytest.approx(scores[1], rel=0.01)


@needs_rig
@slow
@pytest.mark.parametrize("model", [5, 8])
def test_the_kernels_of_bands_pass_their_checks_on_the_rig(model):
    """A ResNet mirrors, and AlexNet pools."""
    flags = [*MODELS[model][0].split(), "--batch=1", "--bands=2", "--iterations=1", "--nobench"]
    assert "dropped" not in OnRig("ganglion")("bench", *flags, ranks=2).stderr


@needs_rig
@slow
def test_tiles_on_the_rig_give_the_picture_of_a_cpu(trained, translate, tmp_path):
    save(tmp_path / "in/a.png", (160, 200))
    words = f"--network={trained('cyclegan')[0]}", f"--input={tmp_path}/in", f"--outdir={tmp_path}"
    program, words = OnRig("ganglion", trials=0), ["translate", *words, "--precision=fp32"]
    assert "tiles" in program(*words, least_budget(program, *words)).stdout
    expect_same_pictures(
        {"a.png": np.asarray(Image.open(tmp_path / "a.png"))}, translate("cyclegan")
    )
