"""Data is what it was: checksums, identities, ranges, runs among pictures, splits and classes."""

import json
import os
import shutil
import time

import h5py
import numpy as np
import pytest
from PIL import Image

from data_sets import PIX2PIX, STYLEGAN, VGG, own_file, ramps, run_json, trained_on
from harness import write_pictures
from picture_files import encode, noise, write_files, zipped

PICTURE = encode(noise(0, 8, 8))


def identity(ganglion, path, **how):
    return ganglion.json("inspect", path, "--json", **how)["identity"]


@pytest.mark.parametrize("cache", ["512M", "0"])
def test_a_damaged_image_is_never_trained_on(ganglion, make_data, tmp_path, cache):
    data = shutil.copy(make_data(size=(8, 8)), tmp_path)
    with h5py.File(data, "r+") as file:
        file["images"][17, 3, 4, 1] ^= 1
    flags = f"--data={data}", f"--outdir={tmp_path}/run", f"--data-cache={cache}", "--kimg=0.024"
    ganglion.refuses("train", *STYLEGAN, *flags, saying="image 17")


def test_a_damaged_image_is_neither_scored_nor_copied(ganglion, tiny_data, tmp_path):
    data = shutil.copy(tiny_data, tmp_path)
    with h5py.File(data, "r+") as file:
        file["images"][5] = 0
    ganglion.refuses("eval", f"--images={data}", f"--data={tiny_data}", saying="image 5")
    ganglion.refuses("pack", data, tmp_path / "copy.h5", saying="image 5")
    assert not (tmp_path / "copy.h5").exists()


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}], ids=["plain", "chunked"])
def test_every_value_of_a_users_file_counts_for_its_identity(ganglion, tmp_path, storage):
    images = (ramps(100) * 255).astype("u1")
    first = identity(ganglion, own_file(tmp_path / "a.h5", images, **storage))
    ganglion("pack", tmp_path / "a.h5", tmp_path / "packed.h5")
    assert identity(ganglion, tmp_path / "packed.h5") == first
    assert identity(ganglion, own_file(tmp_path / "b.h5", images, [0, 254], **storage)) != first
    images[98, 7, 7] ^= 1
    assert identity(ganglion, own_file(tmp_path / "c.h5", images, **storage)) != first


def test_identity_and_range_are_the_same_on_three_ranks(ganglion, tmp_path):
    path = own_file(tmp_path / "a.h5", ramps(7) * np.arange(1, 8, dtype="f4")[:, None, None, None])
    assert ganglion.json("inspect", path, "--json", ranks=3) == ganglion.json(
        "inspect", path, "--json"
    )


def test_a_large_file_is_read_once_until_it_changes(ganglion, tmp_path):
    path = own_file(tmp_path / "a.h5", np.ones((65, 1024, 1024), "u1"))
    how = {"env": {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
    time.sleep(2)  # a younger file is not cached
    first = identity(ganglion, path, **how)
    (entry,) = (tmp_path / "cache/ganglion").iterdir()
    written = entry.stat()
    assert identity(ganglion, path, ranks=2, **how) == first
    assert entry.stat().st_ino == written.st_ino

    before = path.stat()
    with h5py.File(path, "r+") as file:
        file["images"][40, 9, 9] = 0
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(2)
    assert identity(ganglion, path, **how) != first


def test_a_run_refuses_changed_images_and_another_range(ganglion, tmp_path):
    images = ramps(100)
    flags = *STYLEGAN, f"--outdir={tmp_path}/run"
    ganglion("train", *flags, f"--data={own_file(tmp_path / 'a.h5', images, [0, 1])}")
    other_range = own_file(tmp_path / "b.h5", images, [-1, 1])
    images[49] = 1 - images[49]
    for data in other_range, own_file(tmp_path / "c.h5", images, [0, 1]):
        ganglion.refuses("train", *flags, f"--data={data}", "--kimg=0.004", saying="began with")


def test_scores_depend_on_values_and_not_on_their_type(ganglion, tmp_path):
    def swd(images, data):
        result = ganglion("eval", f"--images={images}", f"--data={data}")
        return json.loads(result.stdout)["swd"], result.stderr

    floats = ramps(8, 16)
    levels = np.uint8(floats * 63)
    bytes_, words = (own_file(tmp_path / t, levels.astype(t), [0, 63]) for t in ("u1", "u2"))
    assert swd(bytes_, words)[0] == 0
    distance, said = swd(own_file(tmp_path / "b", floats * 7 + 3), own_file(tmp_path / "a", floats))
    assert distance > 1
    assert "leave the range" in said


@pytest.mark.parametrize(
    ("scale", "kind", "expected"),
    [(4000, "u2", [0, 4095]), (255, "u2", [0, 255]), (1, "f4", [0, 1]), (-8, "f8", [-8, 0])],
)
def test_a_range_is_taken_from_all_the_values(ganglion, tmp_path, scale, kind, expected):
    images = ramps(100) * scale / 2
    images[97] *= 2
    path = own_file(tmp_path / "own.h5", images.astype(kind))
    said = ganglion("pack", path, tmp_path / "copy.h5").stdout
    np.testing.assert_allclose(
        ganglion.json("inspect", path, "--json")["range"], expected, atol=0.1
    )
    assert f"from {expected[0]}" in said or expected[0] < 0
    assert "measured range" in ganglion("inspect", tmp_path / "copy.h5").stdout


@pytest.mark.parametrize(("stated", "words"), [([0, 1], "leave the range"), (None, "looks flat")])
def test_a_stray_image_is_noticed_also_in_a_copy(ganglion, tmp_path, stated, words):
    images = ramps(100)
    images[98] *= 1000
    ganglion("pack", own_file(tmp_path / "own.h5", images, stated), tmp_path / "copy.h5")
    flags = f"--data={tmp_path}/copy.h5", f"--outdir={tmp_path}/run", "--dry-run"
    assert words in ganglion("train", *STYLEGAN, *flags, status=0 if stated else 1).stderr
    ganglion("train", *STYLEGAN, *flags, "--range=0,1")


def as_written_by_0_1_0(checkpoint, data_identity):
    about = run_json(checkpoint)
    del about["options"]["trained_on"]
    with h5py.File(checkpoint, "r+") as file:
        stored = file["run.json"]
        text = json.dumps(about | {"data": data_identity}).encode().ljust(stored.dtype.itemsize)
        stored[()] = np.array(text, stored.dtype)
        words = np.frombuffer(text, "u4")
        weights = (2 * np.arange(words.size, dtype="u4") + 1) * np.uint32(0x9E3779B1)
        stored.attrs.modify("checksum", (words.astype("u8") * weights).sum())


@pytest.mark.parametrize(
    ("kind", "released_identity", "white"),
    [("f4", "bd0c28d38c1314b8", 255), ("u2", "02b33a76266788ad", 65535)],
)
def test_a_run_of_0_1_0_keeps_the_range_that_it_had(
    ganglion, tmp_path, kind, released_identity, white
):
    images = ramps(100) * 200
    images[98] *= 2
    data = own_file(tmp_path / "own.h5", images.astype(kind))
    flags = *STYLEGAN, f"--data={data}", f"--outdir={tmp_path}/run"
    ganglion("train", *flags)
    as_written_by_0_1_0(tmp_path / "run/latest.h5", released_identity)
    for kimg in 0.004, 0.006:
        ganglion("train", *flags, f"--kimg={kimg}")
        assert trained_on(tmp_path / "run")["values"][0]["range"] == [0, white]


def test_a_run_of_0_1_0_keeps_its_dim_pictures_as_they_were_packed(ganglion, tmp_path):
    scans = write_files(
        tmp_path / "in", {f"{i}.png": encode(np.uint16(x * 4000)) for i, x in enumerate(ramps(3))}
    )
    run = tmp_path / "run"
    ganglion("pack", scans, tmp_path / "old.h5", "--depth=8", "--range=0,65535")
    ganglion("train", *STYLEGAN, f"--data={tmp_path}/old.h5", f"--outdir={run}")
    as_written_by_0_1_0(run / "latest.h5", identity(ganglion, tmp_path / "old.h5"))
    with h5py.File(shutil.move(tmp_path / "old.h5", run / "data.h5"), "r+") as file:
        file.attrs.update(version=1, origin=np.uint64([1, 1]))
    for kimg in 0.004, 0.006:
        (scans / "0.png").touch()
        said = ganglion("train", f"--outdir={run}", f"--data={scans}", f"--kimg={kimg}").stdout
        assert "Packed" in said
    assert trained_on(run)["values"][0]["type"] == "uint8"


def test_a_sheet_shows_no_band_as_transparency(ganglion, tmp_path):
    data = own_file(tmp_path / "own.h5", ramps(2).repeat(4, 3))
    ganglion("train", *STYLEGAN, f"--data={data}", f"--outdir={tmp_path}/run")
    assert Image.open(tmp_path / "run/reals.png").mode == "RGB"


def test_runs_among_the_pictures_never_become_data(ganglion, tmp_path):
    photos = write_files(tmp_path / "photos", {f"{i}.png": PICTURE for i in range(3)})

    def train(outdir, kimg):
        flags = f"--data={photos}", f"--outdir={outdir}", f"--kimg={kimg}"
        assert ": 3 images" in ganglion("train", *STYLEGAN, *flags).stdout

    train(photos / "run1", 0.002)
    write_files(photos, {"run1/samples/seed0000.png": PICTURE})
    train(photos, 0.002)
    train(photos / "run1", 0.004)
    train(photos, 0.004)
    files = {str(p.relative_to(tmp_path)): p.read_bytes() for p in photos.rglob("*.*")}
    (tmp_path / "all.zip").write_bytes(zipped(files))
    assert ": 3 images" in ganglion("pack", tmp_path / "all.zip", tmp_path / "all.h5").stdout

    write_files(photos, {"cats/0.png": PICTURE})
    flags = f"--data={photos}", f"--outdir={photos}/cats"
    ganglion.refuses("train", *STYLEGAN, *flags, saying="holds pictures")


def folders(tmp_path, *names):
    return write_files(tmp_path / "set", {f"{name}/0.png": PICTURE for name in names})


def nested(splits):
    return [f"{split}/{name}" for split in splits.split() for name in ("cat", "dog")]


@pytest.mark.parametrize(
    ("names", "flags", "classes", "images"),
    [
        (nested("Train Test"), [], "cat, dog", 2),
        (nested("training testing"), [], "cat, dog", 2),
        (nested("train val extra"), [], "cat, dog", 2),
        ([*nested("seg_train/seg_train seg_test/seg_test"), "seg_pred"], [], "cat, dog", 2),
        ([*nested("TRAIN_SET"), "TEST_SET"], [], "cat, dog", 2),
        ([*nested("train"), "Validation/dog"], ["--split=val"], "dog", 1),
        (["car", "test_tube", "train"], [], "car, test_tube, train", 3),
        (nested("fold1 fold2"), ["--split=all"], "fold1, fold2", 4),
    ],
)
def test_splits_are_not_classes(ganglion, tmp_path, names, flags, classes, images):
    out = tmp_path / "out.h5"
    said = ganglion("pack", folders(tmp_path, *names), out, "--labels=folders", *flags).stdout
    assert f"Classes: {classes}." in said
    assert f": {images} image" in said


@pytest.mark.parametrize(
    ("names", "words"),
    [(nested("fold1 fold2"), "fold1/ and fold2/"), (["train", "test"], "no class folder")],
)
def test_folders_that_may_be_splits_are_not_guessed_at(ganglion, tmp_path, names, words):
    flags = f"--data={folders(tmp_path, *names)}", f"--outdir={tmp_path}/run"
    ganglion.refuses("train", *VGG, *flags, saying=words)


def test_white_space_makes_no_class_of_its_own(ganglion, tmp_path):
    names = ["tabby cat", " tabby cat ", "tabby\xa0cat", "tabby  cat\t", "dog"]
    labels = json.dumps({"labels": {f"{i}.png": name for i, name in enumerate(names)}})
    files = {f"{i}.png": PICTURE for i in range(5)} | {"dataset.json": labels}
    said = ganglion("pack", write_files(tmp_path / "set", files), tmp_path / "out.h5").stdout
    assert "Classes: dog, tabby cat." in said


def test_classes_are_matched_by_name_also_after_an_export(ganglion, trained, tmp_path):
    run, data = trained("vgg-a")
    ganglion("export", run, tmp_path / "net.safetensors")
    ganglion("import", tmp_path / "net.safetensors", tmp_path / "net.h5")
    with h5py.File(data) as file:
        images, labels = file["images"][:], file["labels"][:]

    def score(keep, numbers, names):
        with h5py.File(tmp_path / "other.h5", "w") as file:
            file["images"], file["labels"] = images[keep], np.array(numbers)[labels[keep]]
            if names:
                file["classes"] = names
        return "eval", f"--network={tmp_path}/net.h5", f"--data={tmp_path}/other.h5", "--threads=1"

    some = labels != 1
    expected = ganglion.json(*score(some, [0, 1, 2], ["class0", "class1", "class2"]))
    assert ganglion.json(*score(some, [1, -1, 0], ["class2", "class0"])) == expected
    assert ganglion.json(*score(some, [0, 1, 2], None)) == expected
    assert ganglion.json(*score(some, [1, -1, 0], ["class0", "class2"])) != expected
    ganglion.refuses(*score(some, [0, 1, 2], ["white", "class1", "class2"]), saying="'white'")


def test_generate_takes_a_class_by_its_name(ganglion, trained, tmp_path):
    flags = "generate", f"--network={trained('stylegan2')[0]}", "--seeds=0", "--threads=1"
    for chosen in "class2,class0", "2,0":
        ganglion(*flags, f"--class={chosen}", f"--outdir={tmp_path}/{chosen}")
    by_name, by_number = ({p.name: p.read_bytes() for p in d.iterdir()} for d in tmp_path.iterdir())
    assert by_name == by_number
    assert len(set(by_name.values())) == 2
    ganglion.refuses(*flags, "--class=daisy", f"--outdir={tmp_path}", saying="class0, class1")


@pytest.mark.parametrize("how", [["--preprocess=crop"], ["--load-size=64"]])
def test_validation_sees_pictures_at_the_scale_of_training(ganglion, tmp_path, how):
    """Only the central crop counts, so what lies around it must not change the score."""
    for seed, side in enumerate("AB"):
        write_pictures(tmp_path / "pairs" / side, 3, (64, 64), 3, 0, seed)
    data = tmp_path / "pairs.h5"
    ganglion("pack", tmp_path / "pairs", data, "--layout=paired")
    ganglion("train", *PIX2PIX, *how, "--crop-size=32", f"--data={data}", f"--outdir={tmp_path}/r")
    with h5py.File(data) as file, h5py.File(tmp_path / "framed.h5", "w") as framed:
        for side in "AB":
            framed[f"{side}/images"] = np.zeros((3, 64, 64, 3), "u1")
            framed[f"{side}/images"][:, 16:48, 16:48] = file[f"{side}/images"][:, 16:48, 16:48]
    flags = "eval", f"--network={tmp_path}/r", "--metrics=l1", "--threads=1"
    assert ganglion.json(*flags, f"--data={data}") == ganglion.json(
        *flags, f"--data={tmp_path}/framed.h5"
    )
