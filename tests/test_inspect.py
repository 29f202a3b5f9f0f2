"""`inspect`, and through it the reader of data sets: ours, old ones, and users' own."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from picture_files import noise

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def preview(ganglion, tmp_path):
    def sheet(path, **how):
        ganglion("inspect", path, "--verify", f"--preview={tmp_path}/sheet.png", **how)
        return np.atleast_3d(Image.open(tmp_path / "sheet.png"))

    return sheet


def own_file(path, images, attributes=None, labels=None, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("images", data=images, **storage).attrs.update(attributes or {})
        if labels is not None:
            file["labels"] = labels
    return path


def test_a_data_set_is_described_once(ganglion, tiny_data):
    about = ganglion.json("inspect", tiny_data, "--json", "--verify", ranks=2)
    assert [about[key] for key in ("images", "width", "height", "channels")] == [24, 16, 16, 3]
    assert about["classes"] == [{"name": f"class{k}", "images": 8} for k in range(3)]
    assert "24 images, 16x16, 3 channels, 3 classes" in ganglion("inspect", tiny_data).stdout


def test_a_changed_byte_fails_verification(ganglion, tiny_data, tmp_path):
    path = shutil.copy(tiny_data, tmp_path)
    with h5py.File(path, "r+") as file:
        file["images"][21, 3, 4, 1] ^= 1
    ganglion.refuses("inspect", path, "--verify", saying="image 21", ranks=2)


def gradient(seed, width, height):
    """The pictures that the files in formats/ were packed from."""
    return (np.arange(height * width * 3).reshape(height, width, 3) * (seed + 1) % 256).astype("u1")


@pytest.mark.parametrize(
    ("name", "identity"),
    [
        ("classes", "9da98394e36c75e7"),
        ("vectors-16", "52b60aee2d01056a"),
        ("unpaired", "27962f924334ba9b"),
        ("encoded-pairs", "583956244667868f"),
    ],
)
def test_version_1_files_still_read_and_keep_their_identity(ganglion, preview, name, identity):
    path = FORMATS / f"dataset-v1-{name}.h5"
    np.testing.assert_array_equal(preview(path), np.hstack([gradient(i, 5, 3) for i in range(4)]))
    assert ganglion.json("inspect", path, "--json")["identity"] == identity


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda x: x, {}),
        (lambda x: x, {"chunks": (3, 4, 4, 2), "compression": "gzip", "shuffle": True}),
        (lambda x: x, {"compression": "lzf"}),
        (lambda x: (x * np.uint16(257)).astype(">u2"), {}),
        (lambda x: x * np.uint16(4), {"attributes": {"range": [0, 1020]}}),
        (lambda x: x / np.float32(127.5) - 1, {}),
        (lambda x: x / 255, {}),
        (lambda x: x.astype(np.int64), {}),
    ],
)
def test_a_users_own_array_reads_and_copies(ganglion, preview, tmp_path, convert, options):
    images = np.stack([noise(i, channels=5) // 128 * 255 for i in range(7)])
    images[:, 3:] = 90  # long repeats, for the compressors
    path = own_file(tmp_path / "own.h5", convert(images), labels=np.arange(7) % 3, **options)
    np.testing.assert_array_equal(preview(path), np.hstack(images[..., :3]))

    ganglion("pack", path, tmp_path / "copy.h5", ranks=2 if "chunks" in options else None)
    np.testing.assert_array_equal(preview(tmp_path / "copy.h5"), np.hstack(images[..., :3]))
    with h5py.File(tmp_path / "copy.h5") as file:
        assert file["images"].chunks is None
        assert (file["images"].shape, list(file["labels"])) == (images.shape, [0, 1, 2] * 2 + [0])


@pytest.mark.parametrize(
    ("images", "options", "words"),
    [
        (np.zeros((2, 64), "u1"), {}, "[2, 64]"),
        (np.zeros((0, 8, 8, 3), "u1"), {}, "empty"),
        (np.zeros((2, 8, 8), "S1"), {}, "no array of numbers"),
        (np.full((2, 8, 8), np.nan, "f4"), {}, "NaN"),
        (np.zeros((2, 8, 8), "f4"), {"attributes": {"range": [1, 0]}}, "rising"),
        (np.zeros((2, 8, 8), "u1"), {"labels": [0, 1, 2]}, "/labels has the shape [3]"),
        (np.zeros((2, 8, 8), "u1"), {"labels": [0, -1]}, "label -1"),
        (np.zeros((2, 8, 8), "u1"), {"labels": ["cat", "dog"]}, "not numbers"),
    ],
)
def test_an_unusable_array_is_refused_with_the_reason(ganglion, tmp_path, images, options, words):
    ganglion.refuses("inspect", own_file(tmp_path / "own.h5", images, **options), saying=words)


def test_other_files_are_refused_with_the_reason(ganglion, tiny_data, tmp_path):
    path = tmp_path / "data.h5"
    ganglion.refuses("inspect", path, saying="No such file")
    ganglion.refuses("inspect", tmp_path, saying="a folder")
    path.write_text("text")
    ganglion.refuses("inspect", path, saying="not a data set")
    path.write_bytes(tiny_data.read_bytes()[:-100])
    ganglion.refuses("inspect", path, saying="cut short", ranks=2)
    h5py.File(path, "w").close()
    ganglion.refuses("inspect", path, saying="without the array /images")
    with h5py.File(shutil.copy(tiny_data, path), "r+") as file:
        file.attrs["version"] = 3
    ganglion.refuses("inspect", path, saying="Update Ganglion")
