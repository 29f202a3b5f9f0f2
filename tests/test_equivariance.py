"""StyleGAN3's equivariance metrics."""

import pytest

from runs import tensors
from tiny_models import STYLEGAN

METRICS = "--metrics=eqt9_int,eqt9_frac,eqr9"


def test_only_the_radial_generator_turns_with_its_picture(ganglion, trained):
    def scores(model, ranks=None):
        network, data = trained(model)
        return ganglion.json("eval", f"--network={network}", f"--data={data}", METRICS, ranks=ranks)

    plain, radial = scores("stylegan3-t"), scores("stylegan3-r")
    # A wrong sign or centre in the resampling would leave all of them as low as plain["eqr9"].
    for good in plain["eqt9_int"], plain["eqt9_frac"], *radial.values():
        assert good > plain["eqr9"] + 15
    assert scores("stylegan3-r", ranks=3) == pytest.approx(radial, abs=0.01)


def test_scoring_leaves_the_run_as_it_was(ganglion, tiny_data, tmp_path):
    flags = "--cfg=stylegan3-r", *STYLEGAN.split(), "--cmax=2", "--kimg=0.004", "--threads=1"
    for name, metrics in ("scored", METRICS), ("plain", "--metrics=none"):
        ganglion("train", *flags, f"--data={tiny_data}", metrics, f"--outdir={tmp_path / name}")
    assert "eqr9" in (tmp_path / "scored/stats.jsonl").read_text()
    assert tensors(tmp_path / "scored/latest.h5") == tensors(tmp_path / "plain/latest.h5")


def test_other_generators_are_refused(ganglion, trained):
    network, data = trained("stylegan2")
    for scored in f"--network={network}", f"--images={data}":
        ganglion.refuses("eval", scored, f"--data={data}", METRICS, saying="needs a StyleGAN3")
