"""The reference cases through the CUDA backend, on the rig."""

import pytest

from reference_harness import CASES, expect_case
from rig_harness import FAST, OnRig, counts, needs_rig

pytestmark = needs_rig

# The others of each family differ from these in their layers, not in how they use 16 bits.
FAMILIES = "stylegan2 ada stylegan3-t stylegan3-r pix2pix cyclegan lightweight alexnet-bn vgg-a"
FAMILIES += " r3gan stylegan2-pytorch googlenet-bn"

# These take a minute each, so the first one's run in fp16 must do. lightweight-512 has its layers.
IN_FP32 = [name for name in CASES if name not in ("lightweight", "lightweight-options")]


def replay_for(case, **settings):
    """Under the sanitizers, the attention of the lightweight cases would take minutes."""
    if case.startswith("lightweight"):
        settings["module"] = FAST
    return OnRig("replay", trials=0, **settings)


def cases(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("case", cases(IN_FP32, quick=["stylegan2", "pix2pix"]))
def test_a_case_passes_on_two_ranks(case, tmp_path):
    expect_case(replay_for(case, order="reverse"), case, tmp_path, "--nobench", ranks=2)


@pytest.mark.parametrize("case", cases(FAMILIES.split(), quick=["cyclegan"]))
def test_a_case_passes_in_fp16_with_its_loss_scale(case, tmp_path):
    # In stylegan2's `steps`, fp16 takes a unit of D across a kink, which moves D's change by a
    # fifth. That leaves no room for TF32, which the StyleGAN3 cases have.
    flags = ["--tf32=0"] * (case == "stylegan2")
    expect_case(replay_for(case), case, tmp_path, "--nobench", *flags, precision="fp16")


def test_a_case_passes_in_tf32(tmp_path):
    replay = replay_for("pix2pix", report=tmp_path / "counts")
    expect_case(replay, "pix2pix", tmp_path, "--nobench", precision="tf32")
    assert counts(tmp_path / "counts")["tf32_plans"] > 0
