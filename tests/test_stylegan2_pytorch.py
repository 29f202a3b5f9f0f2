"""What the reference cases of stylegan2-pytorch leave out, since they replace data and draws."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image

from harness import REFERENCE
from reference.cases import read_safetensors, write_safetensors
from reference_harness import CASES
from test_import import expect_same_picture
from test_train import tensors

SAVED = REFERENCE / "import/stylegan2-pytorch"
TINY = "--cfg=stylegan2-pytorch --network-capacity=1 --fmap-max=4 --latent-dim=4 --style-depth=1"


@pytest.fixture
def replayed(replay, tmp_path):
    def run(flags, phases, inputs):
        files = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
        write_safetensors(files[0], inputs, {"flags": flags, "phases": phases})
        replay(*files, "--device=cpu", "--threads=1")
        return read_safetensors(files[1])[0]

    return run


def test_a_saved_network_gives_the_originals_pictures(ganglion, tmp_path):
    """With no flags: the truncation, the mean w and each seed's noise are the original's."""
    ganglion("import", SAVED / "model_3.pt", tmp_path / "net.h5")
    ganglion("generate", "--network", tmp_path / "net.h5", "--seeds=0-3", "--outdir", tmp_path)
    for seed in range(4):
        expect_same_picture(tmp_path / f"seed{seed:04}.png", SAVED / f"seed{seed:04}.png")


def test_a_saved_network_needs_its_config_or_the_flag(ganglion, tmp_path):
    alone = shutil.copy(SAVED / "model_3.pt", tmp_path)
    assert "--lr-mlp" in ganglion("import", alone, tmp_path / "net.h5", "--lr-mlp=0.2").stderr
    ganglion("generate", "--network", tmp_path / "net.h5", "--seeds=2", "--outdir", tmp_path)
    expect_same_picture(tmp_path / "seed0002.png", SAVED / "seed0002.png")
    (tmp_path / ".config.json").write_text('{"lr_mlp": ')
    ganglion.refuses("import", alone, tmp_path / "other.h5", saying=".config.json")


def test_the_contrastive_update_gets_each_batch_that_was_loaded_for_it(replayed):
    case = CASES["stylegan2-pytorch-contrast"]
    inputs = {re.sub(r"/c/(\d)/real$", r"/q/\1/next", k): x for k, x in case.inputs().items()}
    assert "steps/1/q/1/next" in inputs
    passed, summary = case.compare(
        replayed(case.metadata["flags"], " ".join(case.phases), inputs), "fp32"
    )
    assert passed, summary


def test_the_first_path_lengths_set_their_mean_and_join_no_loss(replayed):
    found = replayed(f"{TINY} --resolution=8", "g_reg", {})
    assert found["g_reg/state/pl_mean"] == pytest.approx(found["g_reg/lengths"].mean(), rel=1e-5)
    assert found["g_reg/loss"] == pytest.approx(found["g_reg/logits_fake"].mean(), rel=1e-5)


def test_a_view_is_cropped_to_a_box_of_the_papers_area_and_aspect(replayed):
    """Red holds each pixel's row and green its column, so a view's corners tell its box."""
    count, side = 400, 32
    picture = np.stack([*np.mgrid[:side, :side], np.zeros((side, side))]).astype("f4")
    inputs = {"real": np.stack([picture] * count), "real.view0.gates": np.zeros(2, "f4")}
    inputs |= {f"real.view0.{toss}": np.zeros(count, "f4") for toss in ("grey", "flip")}
    flags = f"{TINY} --resolution={side} --batch={count} --cl-reg"
    found = replayed(flags, "d_contrast", {f"d_contrast/{k}": x for k, x in inputs.items()})
    first, last = (found["d_contrast/real.view0"][:, :2, at, at] for at in (0, -1))
    assert np.abs([first - first.round(), last - last.round()]).max() < 1e-3
    first, last = first.round(), last.round()
    height, width = (last - first + 1).T
    assert (first.min(), last.max(), max(height.max(), width.max())) == (0, side - 1, side - 1)
    area, aspect = height * width / side**2, np.log(height / width)
    assert 0.065 < area.min() < 0.1 < 0.85 < area.max()
    assert 0.25 < np.abs(aspect).max() < 0.4
    assert abs(aspect.mean()) < 0.03


def test_a_codebook_starts_equal_to_its_sums(ganglion, tiny_data, tmp_path):
    flags = f"--data={tiny_data}", f"--outdir={tmp_path}", "--kimg=0", "--metrics=none"
    ganglion("train", *TINY.split(), *flags, "--fq-layers=[2]", "--threads=1")
    state = tensors(tmp_path / "latest.h5")
    codes, sums = (state[f"D.quantize_blocks.1.fn.{name}"] for name in ("embed", "embed_avg"))
    assert codes.std() == pytest.approx(1, abs=0.1)
    np.testing.assert_equal(codes, sums)


def test_transparent_pictures_keep_their_alpha(ganglion, make_data, tmp_path):
    data = make_data(6, (8, 8), channels=4)
    flags = f"--data={data}", "--outdir", tmp_path / "run", "--metrics=none", "--threads=1"
    ganglion("train", *TINY.split(), *flags, "--transparent", "--num_train_steps=1")
    ganglion("generate", "--network", tmp_path / "run", "--seeds=0", "--outdir", tmp_path)
    assert Image.open(tmp_path / "seed0000.png").mode == "RGBA"


def test_plan_counts_the_path_lengths_that_begin_late(ganglion):
    def work(*flags):
        return ganglion.json("plan", *TINY.split(), *flags, "--json")["gflop_per_image"]

    assert work() > work("--no-pl-reg")
