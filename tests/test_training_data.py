"""What `train --data` takes, and what it makes of it."""

import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from picture_files import encode, noise, write_files, zipped

BRIEFLY = ["--batch=2", "--kimg=0.002", "--metrics=none", "--threads=1"]
STYLEGAN = ["--cfg=stylegan2", "--cbase=64", "--cmax=4", "--z-dim=4", "--w-dim=4", "--aug=noaug"]
TRANSLATION = ["--ngf=2", "--ndf=2", "--netG=resnet_6blocks", "--resolution=32", "--load-size=36"]


@pytest.fixture
def train(ganglion, tmp_path):
    def run(data, *flags, outdir=tmp_path / "run", refused=None, **how):
        args = "train", f"--data={data}", f"--outdir={outdir}", *BRIEFLY, *flags
        return ganglion.refuses(*args, saying=refused) if refused else ganglion(*args, **how).stdout

    return run


def test_a_folder_is_packed_once_for_the_whole_run(train, tmp_path):
    files = {f"{i % 2}/{i}.png": encode(noise(i, 9 + i, 12)) for i in range(4)}
    folder = write_files(tmp_path / "photos", files)
    inside = {"outdir": folder / "run"}  # its sample sheets must not become data
    train(folder, *STYLEGAN, refused="--resolution", **inside)
    flags = [*STYLEGAN, "--resolution=8", "--cond=1"]
    assert "4 images, 8x8, 3 channels, 2 classes; held in memory" in train(
        folder, *flags, ranks=2, **inside
    )
    assert "Packed" not in train(folder, *flags, "--kimg=0.004", **inside)

    (folder / "0/0.png").touch()
    assert "Packed" in train(folder, *flags, "--kimg=0.006", **inside)
    (folder / "0/0.png").write_bytes(encode(noise(9)))
    train(folder, *flags, "--kimg=0.008", refused="does not hold the pictures", **inside)
    assert [path.name for path in folder.glob("run/data*")] == ["data.h5"]
    train(folder / "run/data.h5", *flags, "--kimg=0.008", **inside)


def test_a_users_own_file_is_not_packed_over(train, tiny_data, tmp_path):
    shutil.copy(tiny_data, tmp_path / "data.h5")
    train(tiny_data.parent / "pictures", *STYLEGAN, outdir=tmp_path, refused="would replace")


def test_a_run_outlives_its_source(train, tmp_path):
    folder = write_files(
        tmp_path / "photos", {f"{i}.png": encode(noise(i, 8, 8)) for i in range(3)}
    )
    train(folder, *STYLEGAN)
    assert "Packed" not in train(folder, *STYLEGAN, "--kimg=0.004")
    shutil.rmtree(folder)
    train(folder, *STYLEGAN, "--kimg=0.006")
    assert (tmp_path / "run/checkpoint-0000000006.h5").exists()


@pytest.mark.parametrize(
    ("cfg", "folders", "words"),
    [
        ("pix2pix", ["train"], "paired; A: 2 images, of several sizes"),
        ("pix2pix", ["A", "B"], "paired; A: 2 images"),
        ("cyclegan", ["trainA", "trainB"], "unpaired; A: 2 images"),
    ],
)
def test_the_model_decides_an_archives_layout(train, tmp_path, cfg, folders, words):
    files = {
        f"set/{d}/{i}.jpg": encode(noise(i, 80, 40 + i), "JPEG") for d in folders for i in (0, 1)
    }
    (tmp_path / "set.zip").write_bytes(zipped(files))
    assert f": {words}" in train(tmp_path / "set.zip", f"--cfg={cfg}", *TRANSLATION)


def test_a_users_array_trains_alike_whether_chunked_or_not(train, ganglion, tmp_path):
    images = np.stack([noise(i, 8, 8, 6) for i in range(5)]) / np.float32(255)
    losses = []
    for name, storage in {"plain": {}, "chunked": {"compression": "gzip"}}.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("images", data=images, **storage)
            file["labels"] = [0, 1, 0, 1, 1]
        said = train(tmp_path / f"{name}.h5", *STYLEGAN, outdir=tmp_path / name)
        assert "has labels, which this run does not use" in said
        losses.append(json.loads((tmp_path / name / "stats.jsonl").read_text())["loss_d_main"])
    assert losses[0] == losses[1]

    about = ganglion.json("inspect", tmp_path / "plain", "--json", "--verify")
    assert (about["kind"], about["images"], int(about["options"]["channels"])) == (
        "checkpoint",
        2,
        6,
    )


def test_sixteen_bits_reach_the_generated_pictures(train, ganglion, tmp_path):
    deep = np.random.default_rng(0).integers(0, 65536, (3, 8, 8, 1), np.uint16)
    folder = write_files(tmp_path / "scans", {f"{i}.png": encode(x) for i, x in enumerate(deep)})
    train(folder, *STYLEGAN, "--depth=16")
    with h5py.File(tmp_path / "run/data.h5") as file:
        np.testing.assert_array_equal(file["images"], deep)
    ganglion("generate", f"--network={tmp_path}/run", "--seeds=0", f"--outdir={tmp_path}")
    assert (np.asarray(Image.open(tmp_path / "seed0000.png")) % 257 != 0).any()
