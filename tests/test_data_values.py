"""Values: types, ranges, missing values and label maps, from packing to the checkpoint."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image

from data_sets import PIX2PIX, STYLEGAN, own_file, ramps, trained_on
from harness import ROOT
from picture_files import encode, noise, write_files


def scans(least, most, count=3, side=16):
    """uint16 [count, side, side, 1], whose extremes lie in the last picture only."""
    images = np.random.default_rng(0).integers(least + 1, most, (count, side, side, 1), np.uint16)
    images[-1, 0, :2, 0] = least, most
    return images


def folder_of(path, images, kind="PNG"):
    files = {f"{i:02d}.{kind.lower()}": encode(x, kind) for i, x in enumerate(images)}
    return write_files(path, files)


def regions(seed, classes, side=48):
    """A label map of blocks that no resizing keeps in step with."""
    coarse = np.random.default_rng(seed).choice(np.uint8(classes), (side // 7 + 1,) * 2)
    return coarse.repeat(7, 0).repeat(7, 1)[:side, :side, None]


@pytest.fixture
def pack(ganglion, tmp_path):
    def run(source, *flags, array="images", **how):
        result = ganglion("pack", source, tmp_path / "out.h5", *flags, **how)
        with h5py.File(tmp_path / "out.h5") as file:
            ends = list(file[array].attrs.get("range", [0, 255]))
            return file[array][:], ends, result.stdout + result.stderr

    return run


@pytest.mark.parametrize(
    ("least", "most", "expected"),
    [
        (0, 4000, [0, 4095]),
        (4, 48, [0, 63]),
        (30000, 31000, [30000, 31000]),
        (9, 60000, [0, 65535]),
    ],
)
def test_dim_pictures_keep_their_values_and_get_one_range(pack, tmp_path, least, most, expected):
    images = scans(least, most)
    packed, ends, said = pack(folder_of(tmp_path / "in", images))
    np.testing.assert_array_equal(packed, images)
    assert ends == expected
    assert f"uint16 from {expected[0]} to {expected[1]}" in said


@pytest.mark.parametrize(
    ("flags", "ends"), [([], (0, 4095)), (["--range=1000,3000"], (1000, 3000))]
)
def test_eight_bits_are_cut_by_the_sets_range(pack, ganglion, tmp_path, flags, ends):
    images = scans(0, 4000)
    source = folder_of(tmp_path / "in", images, "TIFF")
    packed, _, said = pack(source, "--depth=8", *flags)
    wanted = np.clip(np.floor((images - float(ends[0])) * 255 / (ends[1] - ends[0]) + 0.5), 0, 255)
    np.testing.assert_array_equal(packed, wanted)
    assert f"from {ends[0]} to {ends[1]}" in said

    ganglion("pack", source, tmp_path / "e.h5", "--depth=8", "--store=encoded", *flags)
    ganglion("inspect", tmp_path / "e.h5", f"--preview={tmp_path}/e.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "e.png"), np.hstack(wanted)[..., 0])


def test_the_file_of_deep_pictures_is_the_same_on_three_ranks(pack, tmp_path):
    source = folder_of(tmp_path / "in", scans(100, 900, count=30, side=4))
    pack(source, "--no-data=100")
    alone = (tmp_path / "out.h5").read_bytes()
    assert pack(source, "--no-data=100", ranks=3)[2].count("missing values") == 1
    assert (tmp_path / "out.h5").read_bytes() == alone


def test_missing_values_are_named_and_spoil_neither_range_nor_neighbours(pack, tmp_path):
    images = scans(100, 1000)
    images[1, 4:8, 4:8] = 65535
    source = folder_of(tmp_path / "in", images)
    assert "looks flat" not in pack(source, "--no-data=65535")[2]
    packed, ends, said = pack(source, "--no-data=65535", "--resolution=8")
    assert ends == [0, 1023]
    assert packed.max() < 1200
    assert all(words in said for words in ("16 missing values", "65535", "01.png"))


@pytest.mark.parametrize(("mark", "words"), [(np.nan, "holds NaN"), (-9999, "often marks")])
def test_missing_values_of_an_array_are_named_and_filled_on_request(
    ganglion, tmp_path, mark, words
):
    images = ramps(4) * 50 + 200
    images[2, :2] = mark
    data = own_file(tmp_path / "own.h5", images)
    flags = "train", *STYLEGAN, f"--data={data}", f"--outdir={tmp_path}/run"
    said = ganglion(*flags, "--dry-run", status=1).stderr
    assert words in said
    assert f"--no-data={mark}" in said
    assert "16 missing values" in ganglion(*flags, f"--no-data={mark}").stderr
    assert trained_on(tmp_path / "run")["values"][0]["range"] == [200, 250]
    images[2, :2] = 200
    with h5py.File(tmp_path / "run/data.h5") as file:
        np.testing.assert_array_equal(file["images"], images)


def test_padding_is_the_ranges_black(pack, tmp_path):
    source = folder_of(tmp_path / "in", scans(30000, 31000))
    assert pack(source, "--resolution=20", "--transform=pad")[0][0, 0, 0] == 30000


@pytest.mark.parametrize("flag", ["--range=5", "--range=3,1", "--range=0,inf", "--no-data=x"])
def test_a_bad_range_or_mark_is_refused(ganglion, tmp_path, flag):
    ganglion.refuses("pack", tmp_path, tmp_path / "out.h5", flag, saying=flag, status=2)


@pytest.mark.parametrize("classes", [[0, 3, 7], [0, 255]])
def test_label_maps_are_resized_without_new_classes(pack, tmp_path, classes):
    source = folder_of(tmp_path / "in", [regions(seed, classes) for seed in range(3)])
    packed, ends, said = pack(source, "--resolution=20")
    assert (list(np.unique(packed)), ends) == (classes, [0, classes[-1]])
    assert "3 label maps" in said
    assert len(np.unique(pack(source, "--resolution=20", "--label-maps=none")[0])) > len(classes)


def test_sketches_and_counts_are_no_label_maps(pack, tmp_path):
    lines = np.full((2, 48, 48, 1), 255, np.uint8)
    lines[:, ::9] = lines[:, :, 5::11] = 0
    counts = np.random.default_rng(0).poisson(0.1, (2, 48, 48, 1)).astype(np.uint8)
    for name, images in ("lines", lines), ("counts", counts):
        assert ": 2 images" in pack(folder_of(tmp_path / name, images))[2]


def test_the_loader_keeps_label_maps_and_each_domain_has_its_own_values(ganglion, tmp_path):
    folder_of(tmp_path / "in/A", [regions(seed, [0, 1, 3]) for seed in range(3)])
    folder_of(tmp_path / "in/B", scans(0, 4000, side=48))
    flags = "train", *PIX2PIX, f"--outdir={tmp_path}/run", "--resolution=32"
    ganglion(*flags, f"--data={tmp_path}/in")
    a, b = trained_on(tmp_path / "run")["values"]
    assert (a["type"], a["range"], a["label_map"]) == ("uint8", [0, 3], True)
    assert (b["type"], b["range"], b["label_map"]) == ("uint16", [0, 4095], False)
    sheet = np.asarray(Image.open(tmp_path / "run/reals.png"))
    assert list(np.unique(sheet[:32, :32])) == [0, 85, 255]
    assert sheet[:32, 32:64].mean() == pytest.approx(125, abs=10)

    (tmp_path / "in/A/00.png").touch()  # packs again, and must come to the same
    assert "Packed" in ganglion(*flags, "--kimg=0.004").stdout


def test_a_range_for_training_holds_for_any_source_and_for_the_whole_run(ganglion, tmp_path):
    images = scans(0, 4000, side=8)
    losses = []
    for data in folder_of(tmp_path / "in", images), own_file(tmp_path / "own.h5", images):
        run = tmp_path / f"{data.stem}-run"
        ganglion("train", *STYLEGAN, f"--data={data}", f"--outdir={run}", "--range=-100,5000")
        ganglion("train", f"--outdir={run}", "--kimg=0.004")
        assert trained_on(run)["values"][0]["range"] == [-100, 5000]
        losses.append(json.loads((run / "stats.jsonl").read_text().splitlines()[-1])["loss_d_main"])
    assert losses[0] == losses[1]
    ganglion.refuses("train", f"--outdir={run}", "--range=0,4095", saying="--range")


def test_training_sees_only_the_share_of_the_range(ganglion, tmp_path):
    levels = np.int16(ramps(4) * 250)
    losses = []
    for name, images, ends in [
        ("bytes", levels.astype("u1"), [0, 255]),
        ("signed", levels * np.int16(8) - np.int16(1024), [-1024, 1016]),
    ]:
        data = own_file(tmp_path / f"{name}.h5", images, ends)
        ganglion("train", *STYLEGAN, f"--data={data}", f"--outdir={tmp_path}/{name}")
        losses.append(json.loads((tmp_path / name / "stats.jsonl").read_text())["loss_d_main"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)  # floats round otherwise
    assert trained_on(tmp_path / "signed")["values"][0]["type"] == "int16"


def test_held_out_pictures_are_read_with_the_range_of_training(ganglion, tmp_path):
    for side in "AB":
        folder_of(tmp_path / "train" / side, scans(0, 4000, side=32))
        folder_of(tmp_path / "dim" / side, scans(0, 500, side=32))
    ganglion("train", *PIX2PIX, f"--data={tmp_path}/train", f"--outdir={tmp_path}/run")
    ganglion("pack", tmp_path / "dim", tmp_path / "own.h5", "--layout=paired")
    ganglion("pack", tmp_path / "dim", tmp_path / "same.h5", "--layout=paired", "--range=0,4095")
    flags = "eval", f"--network={tmp_path}/run", "--metrics=l1", "--threads=1"
    scores = [ganglion.json(*flags, f"--data={tmp_path}/{x}") for x in ("dim", "own.h5", "same.h5")]
    assert scores[0] == scores[1] == scores[2]


def test_a_fourth_channel_that_is_asked_for_is_not_laid_over_white(ganglion, tmp_path):
    images = [noise(i, 32, 32, 4) for i in range(2)]
    for side in "AB":
        folder_of(tmp_path / "in" / side, images)
    flags = f"--data={tmp_path}/in", f"--outdir={tmp_path}/run", "--input_nc=4"
    ganglion("train", *PIX2PIX, *flags)
    with h5py.File(tmp_path / "run/data.h5") as file:
        np.testing.assert_array_equal(file["A/images"], images)
        assert file["B/images"].shape[3] == 3


def test_a_version_2_file_still_reads(ganglion, tmp_path):
    path = ROOT / "tests/formats/dataset-v2-values.h5"
    about = ganglion.json("inspect", path, "--json", "--verify", f"--preview={tmp_path}/sheet.png")
    assert about["identity"] == "a4c7ec776d0b29cb"
    assert [(about[d]["type"], about[d]["range"], about[d]["label_map"]) for d in "AB"] == [
        ("uint8", [0, 3], True),
        ("uint16", [0, 4095], False),
    ]
    assert list(np.asarray(Image.open(tmp_path / "sheet.png"))[0, :8]) == [
        *(0, 0, 255, 255),
        *(round(x * 500 * 255 / 4095) for x in range(4)),
    ]
