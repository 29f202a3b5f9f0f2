"""Layouts: which folders are pairs, when pictures are halved, and where held-out data is found."""

import json
import shutil

import h5py
import numpy as np
import pytest

from data_sets import PIX2PIX, STYLEGAN, VGG, trained_on
from harness import write_pictures
from picture_files import encode, noise, write_files, zipped


def field(seed, width, height=32):
    """Smooth, and unlike at its left and right."""
    y, x = np.mgrid[:height, :width]
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    return np.uint8(127 + 120 * np.sin(x[..., None] / 17 + y[..., None] / 9 + phases))


def halves(seed, width):
    return np.hstack([field(seed, width), field(seed + 50, width)])


def write(folder, layout, picture=lambda i: field(i, 32)):
    names = [f"{name}/{i}.png" for name in layout.split() for i in range(2)]
    return write_files(folder, {name: encode(picture(i)) for i, name in enumerate(names)})


@pytest.fixture
def train(ganglion, tmp_path):
    def run(model, data, *flags, refused=None, **how):
        args = "train", *model, f"--data={data}", f"--outdir={tmp_path}/run", *flags
        result = ganglion.refuses(*args, saying=refused) if refused else ganglion(*args, **how)
        return result.stdout + result.stderr

    return run


def last_line(run):
    return json.loads((run / "stats.jsonl").read_text().splitlines()[-1])


@pytest.mark.parametrize(
    ("layout", "flags"),
    [
        ("train_label train_img train_inst", []),
        ("Train/Input Train/Target", []),
        ("sketches paintings", ["--domains=sketches/,paintings/"]),
        ("train/night train/day val/night val/day", ["--domains=night,day"]),
    ],
)
def test_two_folders_are_pairs_where_it_is_known_which_is_a(ganglion, tmp_path, layout, flags):
    ganglion("pack", write(tmp_path / "in", layout), tmp_path / "p.h5", "--layout=paired", *flags)
    with h5py.File(tmp_path / "p.h5") as file:
        np.testing.assert_array_equal(file["A/images"], [field(0, 32), field(1, 32)])
        np.testing.assert_array_equal(file["B/images"], [field(2, 32), field(3, 32)])


@pytest.mark.parametrize("picture", [lambda i: field(i, 32), lambda i: noise(i, 64, 32)])
def test_the_message_asks_which_folder_is_a(train, tmp_path, picture):
    data = write(tmp_path / "in", "sketches paintings", picture)
    train(PIX2PIX, data, refused="paintings/ and sketches/")
    assert "paired; A: 2 images" in train(
        PIX2PIX, data, "--domains=sketches,paintings", "--resolution=32", "--dry-run"
    )


@pytest.mark.parametrize("width", [32, 48, 64])
def test_whole_pictures_are_never_halved_on_a_guess(train, tmp_path, width):
    data = write(tmp_path / "in", "train", lambda i: field(i, width))
    train(PIX2PIX, data, refused="--layout=side-by-side")
    said = train(PIX2PIX, data, "--layout=side-by-side", "--resolution=32", "--dry-run")
    assert f"A: 2 images, {width // 2}x32" in said


@pytest.mark.parametrize("width", [32, 44])
def test_pictures_with_a_seam_are_halved(train, tmp_path, width):
    said = train(PIX2PIX, write(tmp_path / "in", "train", lambda i: halves(i, width)))
    assert f"A: 2 images, {width}x32" in said
    assert trained_on(tmp_path / "run")["side_by_side"]


@pytest.mark.parametrize("named", ["", "Train"])
def test_a_classifier_is_scored_on_the_split_beside_its_own(train, ganglion, tmp_path, named):
    write_pictures(tmp_path / "in/Train", 6, (32, 32), 3, 3, 0)
    write_pictures(tmp_path / "in/Val", 4, (40, 32), 3, 2, 1)
    assert "val-data.h5: 4 images" in train(VGG, tmp_path / "in" / named, "--metrics=loss")
    loss = last_line(tmp_path / "run")["loss"]
    flags = "eval", f"--network={tmp_path}/run", "--metrics=loss", "--threads=1"
    for data in "in", "in/Val":
        assert ganglion.json(*flags, f"--data={tmp_path}/{data}")["loss"] == pytest.approx(loss)
    assert ganglion.json(*flags, f"--data={tmp_path}/in/Train")["loss"] != pytest.approx(loss)
    assert "Packed" not in ganglion("train", f"--outdir={tmp_path}/run", "--kimg=0.004").stdout


def test_held_out_pairs_outlive_their_source(train, ganglion, tmp_path):
    data = write(tmp_path / "in", "train test", lambda i: halves(i, 32))
    assert "Held-out data" in train(PIX2PIX, data, "--metrics=l1", ranks=2)
    shutil.rmtree(data)
    assert "Held-out data" in ganglion("train", f"--outdir={tmp_path}/run", "--kimg=0.004").stdout


@pytest.mark.parametrize(("test", "words"), [("test", "no class folder"), ("test/fox", "'fox'")])
def test_an_unusable_split_stops_only_a_run_that_asked_for_it(train, tmp_path, test, words):
    data = write(tmp_path / "in", f"train/cat train/dog {test}")
    train(VGG, data, "--metrics=loss", f"--val-data={data}", "--dry-run", refused=words)
    assert words in train(VGG, data, "--metrics=loss", "--dry-run")
    assert words not in train(VGG, data, "--metrics=loss", "--val-data=none", "--dry-run")
    assert not (tmp_path / "run").exists()


def test_val_data_and_eval_take_archives_and_folders(train, ganglion, tmp_path):
    data = write(tmp_path / "in", "a", lambda i: field(i, 16, 16))
    archive = tmp_path / "val.zip"
    archive.write_bytes(zipped({f"{i}.png": encode(field(i, 30 + i, 20)) for i in range(3)}))
    said = train(STYLEGAN, data, f"--val-data={archive}", "--metrics=swd8")
    assert "val-data.h5: 3 images, 16x16" in said
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    how = {"env": {"TMPDIR": str(scratch)}}
    flags = f"--network={tmp_path}/run", f"--data={archive}", "--metrics=swd8", "--threads=1"
    expected = last_line(tmp_path / "run")["swd8"]
    assert ganglion.json("eval", *flags, **how)["swd8"] == pytest.approx(expected)
    assert ganglion.json("eval", f"--images={data}", f"--data={data}", **how)["swd"] == 0
    assert not list(scratch.iterdir())


def test_a_size_that_stylegan_cannot_make_is_refused_before_packing(train, tmp_path):
    data = write(tmp_path / "in", "a", lambda i: field(i, 50, 50))
    assert "Packed" not in train(STYLEGAN, data, refused="give --resolution=")
    assert not (tmp_path / "run/data.h5").exists()
