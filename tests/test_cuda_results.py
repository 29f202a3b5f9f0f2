"""Using a trained network on the rig gives what the CPU gives."""

import numpy as np
import pytest
from PIL import Image

from harness import write_pictures
from rig_harness import OnRig, needs_rig

pytestmark = [needs_rig, pytest.mark.slow]


def test_ranks_translate_sizes_of_their_own(ganglion, trained, tmp_path):
    sizes = (13, 9), (8, 18), (7, 7)
    for index, size in enumerate(sizes):
        write_pictures(tmp_path / f"in/{index}", 1, size, 3, 0, index)
    flags = f"--network={trained('cyclegan')[0]}", f"--input={tmp_path}/in", "--precision=fp32"
    OnRig("ganglion", trials=0)("translate", *flags, f"--outdir={tmp_path}/gpu", ranks=2)
    ganglion("translate", *flags, f"--outdir={tmp_path}/cpu", "--device=cpu")
    for index, size in enumerate(sizes):
        gpu, cpu = (Image.open(tmp_path / f"{x}/{index}/0000.png") for x in ("gpu", "cpu"))
        assert gpu.size == size
        assert np.abs(np.asarray(gpu, int) - np.asarray(cpu, int)).max() <= 1


def test_classify(ganglion, trained, tmp_path):
    write_pictures(tmp_path, 2, (32, 32), 3, 0, 0)
    flags = f"--network={trained('vgg-a')[0]}", f"--input={tmp_path}", "--json", "--precision=fp32"
    gpu = OnRig("ganglion", trials=0).json("classify", *flags)["pictures"]
    cpu = ganglion.json("classify", *flags, "--device=cpu")["pictures"]
    for found, wanted in zip(gpu, cpu, strict=True):
        assert found["top"][0]["name"] == wanted["top"][0]["name"]
        assert found["top"][0]["probability"] == pytest.approx(
            wanted["top"][0]["probability"], rel=1e-3
        )
