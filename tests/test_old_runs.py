"""Runs and data sets that 0.1.0 wrote go on as they would have under it."""

import json
import shutil
import tarfile

import pytest

from harness import ROOT
from old_runs import RUNS, outcome


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(ROOT / "tests/formats/runs-0.1.0.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


QUICK = "stylegan2", "pix2pix", "vgg-a"


@pytest.mark.parametrize(
    "cfg", [pytest.param(cfg, marks=() if cfg in QUICK else pytest.mark.slow) for cfg in RUNS]
)
def test_a_run_of_the_first_release_continues(ganglion, old, tmp_path, cfg):
    run = shutil.copytree(old / cfg, tmp_path / cfg)
    ganglion("train", f"--outdir={run}", "--kimg=0.008", cwd=old)
    # Another processor rounds otherwise, and Adam magnifies that where gradients are nearly 0.
    expected = json.loads((run / "went-on.json").read_text())
    found = outcome(run)
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=5e-3, abs=1e-4)

    options = json.loads((run / "options.json").read_text())
    assert options["precision"] == ("fp16" if cfg.startswith("stylegan") else "tf32")
    assert (options["tf32"], options["tick"], options["snap"]) == (False, 4, 50)
