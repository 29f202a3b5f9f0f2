"""Default precisions, and a CPU that rounds as a GPU would where --precision asks for it."""

import numpy as np
import pytest

from harness import BUILD, Program
from runs import tensors
from tiny_models import MODELS


@pytest.mark.parametrize("precision", ["tf32", "fp16", "bf16"])
def test_rounded_ops_stay_within_their_precision(precision):
    result = Program(BUILD / "unit/test_ops")("--threads=1", f"--precision={precision}")
    assert "rounds as a GPU would" in result.stdout + result.stderr


def test_a_stated_precision_changes_a_step_by_its_rounding(ganglion, tiny_data, tmp_path):
    def velocity(*precision):
        run = tmp_path / "-".join(("run", *precision))
        flags = *MODELS["vgg-a"][0].split(), "--kimg=0.004", "--metrics=none", "--device=cpu"
        ganglion("train", *flags, *precision, f"--data={tiny_data}", f"--outdir={run}")
        return np.frombuffer(tensors(run / "latest.h5")["velocity/C.features.0.weight"], np.float32)

    exact = velocity()
    assert np.array_equal(exact, velocity("--precision=fp32"))
    tf32, bf16 = (
        np.linalg.norm(velocity(f"--precision={name}") - exact) / np.linalg.norm(exact)
        for name in ("tf32", "bf16")
    )
    assert 2**-13 < tf32 < bf16 < 0.5


@pytest.mark.parametrize(("depth", "tf32_share"), [(8, 0), (16, 1)])
def test_bf16_is_the_default_only_for_pictures_of_8_bits(ganglion, depth, tf32_share):
    plan = ganglion.json("plan", "--cfg=pix2pix", f"--depth={depth}", "--device=cuda", "--json")
    assert plan["tf32_share"] == tf32_share


def test_a_narrow_tensor_is_written_whole_when_scratch_follows_it(ganglion, make_data, tmp_path):
    """In this plan a map's buffer lies where a float32 output would go on."""
    model = "--cfg=lightweight", "--fmap-max=8", "--batch=2", "--gradient-accumulate-every=1"
    where = f"--data={make_data(4, (32, 32))}", f"--outdir={tmp_path}"
    ganglion("train", *model, *where, "--precision=bf16", "--kimg=0.002", "--metrics=none")
    assert "not finite" not in (tmp_path / "log.txt").read_text()
