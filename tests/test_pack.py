"""`pack`: formats, flags, sources, labels and failures."""

import gzip
import io
import json
import resource
import subprocess
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image, ImageOps

from picture_files import encode, idx, noise, pictures, tarred, write_files, zipped

THREE = {f"{name}.png": encode(noise(seed)) for seed, name in enumerate("abc")}


def arrays(path):
    """Every array of an HDF5 file by its path; strings as lists."""
    found = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = list(item.asstr()) if item.dtype.kind == "S" else item[:]

    with h5py.File(path) as file:
        file.visititems(visit)
    return found


class Packer:
    """Takes a folder as {name: content}, or a single file as bytes."""

    def __init__(self, ganglion, folder):
        self.ganglion, self.folder, self.out = ganglion, folder, folder / "out/data.h5"
        self.sources, self.said = 0, ""

    def source(self, content):
        self.sources += 1
        name = f"source{self.sources}"
        if isinstance(content, dict):
            return write_files(self.folder / name, content)
        return write_files(self.folder, {name: content}) / name

    def __call__(self, content, *flags, **how):
        result = self.ganglion("pack", self.source(content), self.out, *flags, **how)
        self.said = result.stdout + result.stderr
        return arrays(self.out)

    def refuses(self, content, *flags, **how):
        self.ganglion.refuses("pack", self.source(content), self.out, *flags, **how)
        assert not list(self.out.parent.glob("*"))


@pytest.fixture
def pack(ganglion, tmp_path):
    return Packer(ganglion, tmp_path)


def test_every_format_agrees_with_pillow(pack):
    files = pictures()
    packed = pack(files, "--channels=4")
    assert packed["names"] == sorted(files)
    for name, ours in zip(packed["names"], packed["images"], strict=True):
        theirs = ImageOps.exif_transpose(Image.open(io.BytesIO(files[name]))).convert("RGBA")
        # We round where Pillow cuts off, in scaling 5, 6 or 10 bits; JPEG decoders differ too.
        allowed = name.startswith(("555", "565", "deep")) or "jpeg" in name
        assert np.abs(ours - np.asarray(theirs, int)).max() <= allowed, name


def test_every_format_is_damaged_when_cut_short(pack):
    cut = {name: data[: len(data) * 3 // 4] for name, data in pictures().items()}
    cut = {name: data for name, data in cut.items() if not name.endswith("tiff")}
    cut["plain.tiff"] = encode(noise(), "TIFF")[:-20]
    assert pack(cut | THREE, "--skip-bad")["names"] == list(THREE)
    assert all(pack.said.count(f"/{name}: ") == 1 for name in cut)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("center-crop", lambda image: image.crop((5, 0, 45, 30)).resize((16, 12), Image.LANCZOS)),
        ("stretch", lambda image: image.resize((16, 12), Image.LANCZOS)),
        ("pad", lambda image: image.resize((16, 10), Image.LANCZOS).crop((0, -1, 16, 11))),
    ],
)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_transforms_have_the_bytes_of_pillow(pack, transform, expected, channels):
    data = encode(noise(1, 50, 30, max(channels, 3)))
    flags = "--resolution=16x12", f"--transform={transform}", f"--channels={channels}"
    image = Image.open(io.BytesIO(data))
    wanted = np.atleast_3d(expected(image.convert("L") if channels == 1 else image))
    np.testing.assert_array_equal(pack({"a.png": data}, *flags)["images"][0], wanted)


def test_sixteen_bits_are_kept_on_request(pack):
    deep = np.random.default_rng(0).integers(0, 65536, (6, 11, 1), np.uint16)
    files = {
        "a.png": encode(deep),
        "b.tif": encode(deep, "TIFF"),
        "c.png": encode(noise()[..., :1]),
    }
    images = pack(files, "--depth=16")["images"]
    np.testing.assert_array_equal(images, [deep, deep, noise()[..., :1] * np.uint16(257)])
    with h5py.File(pack.out) as file:
        assert list(file["images"].attrs["range"]) == [0, 65535]
        assert (file.attrs["format"], file.attrs["version"]) == ("ganglion-dataset", 2)
        assert file["images"].chunks is None
    smaller = Image.fromarray(deep[..., 0]).resize((5, 4), Image.LANCZOS)
    ours = pack(files, "--depth=16", "--resolution=5x4", "--transform=stretch")["images"][0, ..., 0]
    np.testing.assert_array_equal(ours, smaller)


@pytest.mark.parametrize(
    ("wrap", "flags"),
    [
        (dict, ["--labels=folders", "--resolution=7"]),
        (zipped, ["--layout=unpaired", "--store=encoded"]),
        (lambda files: tarred(files, "gz"), ["--layout=paired", "--resolution=7"]),
    ],
)
def test_the_file_is_the_same_on_one_rank_and_on_three(pack, wrap, flags):
    files = {
        f"{d}/{i}.png": encode(noise(i, 8 + i % 3, 9 + (d > "A"))) for d in "AB" for i in range(45)
    }
    files["A/17.png"] = files["A/17.png"][:-40]
    flags = [*flags, "--skip-bad", "--max-images=40"]
    packed = pack(wrap(files), *flags)
    alone = pack.out.read_bytes()
    pack(wrap(files), *flags, ranks=3)
    assert pack.out.read_bytes() == alone
    assert pack.said.count("17.png") == 1
    first = sorted(name for name in files if name != "A/17.png")[:40]
    assert (packed.get("names") or [f"A/{name}" for name in packed["A/names"]]) == first


def test_damage_that_one_rank_finds_late_leaves_the_old_file(pack, ganglion):
    pack(THREE)
    before = pack.out.read_bytes()
    files = {f"{i:02d}.png": encode(noise(i)) for i in range(30)}
    source = pack.source(files | {"20.png": files["20.png"][:-40]})
    ganglion.refuses("pack", source, pack.out, saying="20.png", ranks=3)
    assert [path.read_bytes() for path in pack.out.parent.iterdir()] == [before]


def test_a_file_that_does_not_fit_is_not_left(pack, ganglion):
    result = subprocess.run(
        ganglion.command("pack", pack.source(THREE), pack.out, "--resolution=512"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, list(pack.out.parent.iterdir())) == (1, [])
    assert "File too large" in result.stderr


def test_an_encoded_set_keeps_the_bytes_and_reads_as_the_raw_one(pack, ganglion, tmp_path):
    files = {"1.jpg": encode(noise(1, 40, 18), "JPEG"), "2.png": encode(noise(2, 25, 31, 4))}
    sheets = []
    for store in "raw", "encoded":
        packed = pack(files, "--layout=side-by-side", "--resolution=12x8", f"--store={store}")
        ganglion("inspect", pack.out, "--verify", f"--preview={tmp_path}/sheet.png")
        sheets.append(np.asarray(Image.open(tmp_path / "sheet.png")))
    np.testing.assert_array_equal(*sheets)
    assert packed["A/encoded"].tobytes() == b"".join(files.values())


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_idx_images_are_centred_on_black_and_take_their_partners_labels(
    ganglion, tmp_path, compress
):
    images, labels = noise(0, 4, 5, 6), np.array([3, 0, 1, 1, 2], np.uint8)
    files = {
        "t-images-idx3-ubyte": compress(idx(images)),
        "t-labels-idx1-ubyte.gz": gzip.compress(idx(labels)),
    }
    source, partner = (write_files(tmp_path, files) / name for name in files)
    out = tmp_path / "out.h5"
    ganglion("pack", source, out, "--resolution=8", "--transform=pad")
    packed = arrays(out)
    np.testing.assert_array_equal(
        packed["images"][..., 0], np.pad(images, [(0, 0), (2, 2), (1, 1)])
    )
    np.testing.assert_array_equal(packed["labels"], labels)

    ganglion.refuses("pack", partner, out, saying="holds labels")
    partner.write_bytes(idx(labels[:4]))
    ganglion.refuses("pack", source, out, saying=partner.name)
    source.write_bytes(source.read_bytes()[:-3])
    ganglion.refuses("pack", source, out, saying="cut short")


def labelled(*labels):
    pairs = [list(pair) for pair in zip(THREE, labels, strict=True)]
    return THREE | {"dataset.json": json.dumps({"note": "", "labels": pairs})}


@pytest.mark.parametrize(
    ("files", "labels", "classes"),
    [
        (labelled("2", " 0", 1.0), [2, 0, 1], ["0", "1", "2"]),
        (labelled("dog", "10", "cat"), [2, 0, 1], ["10", "cat", "dog"]),
        (labelled([0.5, 1], [2, "3"], [-1, 0]), [[0.5, 1], [2, 3], [-1, 0]], None),
        (
            THREE | {"dataset.json": '{"labels": {"./c.png": 0, "b.png": 1, "a.png": 1}}'},
            [1, 1, 0],
            ["0", "1"],
        ),
    ],
)
def test_labels_are_read_as_people_write_them(pack, files, labels, classes):
    packed = pack(files)
    assert (packed["labels"].tolist(), packed.get("classes")) == (labels, classes)


@pytest.mark.parametrize("wrap", [dict, zipped])
def test_a_label_finds_its_file_however_accents_are_spelled(pack, wrap):
    labels = json.dumps({"labels": [["e\u0301.png", 1], ["\xfc.png", 0]]})
    files = {"\xe9.png": THREE["a.png"], "u\u0308.png": THREE["b.png"], "dataset.json": labels}
    packed = pack(wrap(files))
    assert packed["labels"][packed["names"].index("\xe9.png")] == 1
    assert sorted(packed["labels"]) == [0, 1]


def test_classes_and_domains_are_found_inside_a_download(pack):
    image = THREE["a.png"]
    files = {
        f"set/{part}/{name}/x/0.png": image for part in ("train", "val") for name in ("b", "a")
    }
    for flags in [], ["--split=val"]:
        packed = pack(zipped(files), "--labels=folders", *flags)
        assert (packed["names"], packed["classes"]) == (["a/x/0.png", "b/x/0.png"], ["a", "b"])
    assert "labels" not in pack(files)
    assert "--labels=folders" in pack.said

    files = {f"set/{d}/{part}/{part}.png": image for d in "AB" for part in ("train", "test")}
    assert pack(tarred(files, "xz"), "--layout=paired", "--split=test")["B/names"] == ["test.png"]


def test_an_archives_names_stay_names_and_its_links_are_followed(pack, tmp_path):
    links = {
        "./set/hard.png": (tarfile.LNKTYPE, "set/a.png"),
        "set/x/soft": (tarfile.SYMTYPE, "../a.png"),
    }
    outside = {"../up.png": THREE["b.png"], f"{tmp_path}/root.png": THREE["c.png"]}
    packed = pack(tarred({"set/a.png": THREE["a.png"]} | links | outside), cwd=tmp_path)
    images = dict(zip(packed["names"], packed["images"], strict=True))
    assert len(images) == 5
    np.testing.assert_array_equal([images["set/hard.png"], images["set/x/soft"]], [noise(0)] * 2)
    assert not (tmp_path / "root.png").exists()
    assert not (tmp_path.parent / "up.png").exists()


def test_a_damaged_member_of_a_zip_is_named(pack):
    sound = zipped({"a.bmp": encode(noise(), "BMP")} | THREE, zipfile.ZIP_STORED)
    damaged = sound[:150] + bytes([sound[150] ^ 1]) + sound[151:]
    pack.refuses(damaged, saying="a.bmp in ")
    assert pack(damaged, "--skip-bad")["names"] == list(THREE)


def claims_a_terabyte():
    member = tarfile.TarInfo("a.png")
    member.size = 1 << 40
    return gzip.compress(member.tobuf() + bytes(4096))


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (labelled(0, -1, 1), [], "whole number from 0"),
        (labelled(0, 1.5, 1), [], "1.5"),
        (labelled(0, "cat", 1), [], "unlike the first"),
        (labelled([1], [1, 2], [1]), [], "lists of one length"),
        (THREE | {"dataset.json": '{"labels": []}'.encode("utf-16")}, [], "UTF-16"),
        (THREE | {"dataset.json": '{"Label": []}'}, [], 'no list named "labels"'),
        (THREE | {"cat/a.png": THREE["a.png"]}, ["--labels=folders"], "no class folder"),
        (THREE, ["--layout=unpaired"], "trainA/"),
        (THREE, ["--split=val"], "val/"),
        (THREE, ["--transform=pad"], "--resolution"),
        (THREE, ["--labels=folders", "--layout=paired"], "no labels"),
        ({"a.png": b"no picture"}, ["--skip-bad"], "no usable image"),
        (b"some notes", [], "no folder, zip, tar"),
        (tarred(THREE)[:2048], [], "cut short"),
        (claims_a_terabyte(), [], "expands to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_and_no_file(pack, content, flags, words):
    pack.refuses(content, *flags, saying=words)


def test_the_source_is_never_overwritten(pack, ganglion):
    source = pack.source(zipped(THREE))
    ganglion.refuses("pack", source, source, saying="is an input")
    ganglion.refuses("pack", source, source.parent, saying="is a folder")
