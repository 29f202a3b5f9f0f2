"""The checkpoint as a file: what other programs find in it, and that old ones stay usable."""

import json
import shutil

import h5py
import numpy as np

from harness import ROOT
from runs import TICK, tensors

FORMATS = ROOT / "tests/formats"


def test_any_rank_count_writes_the_same_tensors_with_the_documented_checksums(run, tmp_path):
    """Wide enough for the ranks to split tensors between them."""
    for ranks in None, 3:
        run.folder = tmp_path / f"on-{ranks}"
        run.train(TICK, "--kimg=0", "--z-dim=9001", ranks=ranks)
    assert tensors(tmp_path / "on-None/latest.h5") == tensors(run.folder / "latest.h5")

    with h5py.File(run.folder / "latest.h5") as file:
        assert (file.attrs["format"], file.attrs["version"]) == (b"ganglion-checkpoint", 1)
        assert json.loads(file["run.json"][()])["options"]["z-dim"] == 9001
        for name, data in tensors(run.folder / "latest.h5").items():
            words = np.frombuffer(data, "u4")
            weights = (2 * np.arange(words.size, dtype="u4") + 1) * np.uint32(0x9E3779B1)
            assert (words.astype("u8") * weights).sum() == file[name].attrs["checksum"], name


def test_a_version_1_checkpoint_continues(ganglion, tmp_path):
    shutil.copy(FORMATS / "checkpoint-v1.h5", tmp_path / "checkpoint-0000000020.h5")
    data = FORMATS / "checkpoint-v1-data.h5"
    words = ["train", "--cfg=stylegan2", f"--data={data}", f"--outdir={tmp_path}", "--metrics=none"]
    ganglion(*words, "--kimg=0.024", ranks=2)

    with h5py.File(FORMATS / "checkpoint-v1.h5") as old, h5py.File(tmp_path / "latest.h5") as new:
        assert json.loads(new["run.json"][()])["step"] == 6
        assert new["adam_steps/D"][()] == old["adam_steps/D"][()] + 1
        # One step of Adam moves a weight by a few times the learning rate at most.
        change = np.abs(new["D.b4.fc.weight"][()] - old["D.b4.fc.weight"][()]).max()
        assert 0 < change < 0.02


def test_a_later_version_is_refused(ganglion, tmp_path):
    path = shutil.copy(FORMATS / "checkpoint-v1.h5", tmp_path / "network.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    ganglion.refuses("export", path, tmp_path / "out.safetensors", saying="format version 2")
