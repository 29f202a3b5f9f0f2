"""Files as scientists and phones save them: TIFF, arrays, containers, newer codecs and profiles."""

import io
import pickle
import struct

import h5py
import lmdb
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms

from data_sets import PIX2PIX
from picture_files import encode, noise, tarred, write_files, zipped
from science_files import (
    cifar_batch,
    npy,
    npz,
    numbers,
    packed_tiff,
    press_profile,
    tiff,
    wide_profile,
)

H, W = 18, 21


@pytest.fixture
def source(tmp_path):
    """A folder of the files; or, given one as a name and its bytes, that file."""

    def make(files, data=None):
        folder = tmp_path / f"in{len(list(tmp_path.glob('in*')))}"
        if data is None:
            return write_files(folder, files)
        return write_files(folder, {files: data}) / files

    return make


@pytest.fixture
def pack(ganglion, tmp_path):
    def run(source, *flags, **how):
        result = ganglion("pack", source, tmp_path / "out.h5", "--threads=2", *flags, **how)
        with h5py.File(tmp_path / "out.h5") as file:
            names = "images", "labels", "classes", "A/images", "B/images"
            found = {name: file[name][:] for name in names if name in file}
        return found | {"said": result.stdout + result.stderr}

    return run


@pytest.fixture
def refuses(ganglion, tmp_path):
    return lambda path, saying, *flags: ganglion.refuses(
        "pack", path, tmp_path / "out.h5", *flags, saying=saying
    )


def smooth(seed, channels=3):
    coarse = Image.fromarray(noise(seed, 3, 2, channels) // 2 + 64)
    return np.asarray(coarse.resize((64, 48), Image.BICUBIC))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_bands_of_any_type_survive_however_they_are_stored(pack, source, dtype):
    images = numbers((7, H, W, 5), dtype)
    planes = images.transpose(0, 3, 1, 2)
    files = {
        "0.tif": tiff(images[0], planarconfig="contig", rowsperstrip=5),
        "1.tif": tiff(planes[1], planarconfig="separate", byteorder=">"),
        "2.tif": tiff(images[2], planarconfig="contig", tile=(16, 16), compression="zlib"),
        "3.tif": tiff(planes[3], planarconfig="separate", tile=(16, 16), bigtiff=True),
        "4.tif": tiff(images[4]),  # a page for each row
        "5.npy": npy(np.asfortranarray(images[5]).astype(">" + dtype)),
        "6.npy": npy(images[6]) + b"and more",
    }
    arrays = {name: files.pop(name) for name in ("5.npy", "6.npy")}
    assert_array_equal(pack(source(files))["images"], images[:5])
    assert_array_equal(pack(source(arrays))["images"], images[5:])


def test_only_a_channel_that_says_so_is_alpha(pack, source):
    image = numbers((H, W, 4))
    infrared = tiff(image, photometric="rgb", extrasamples=["unspecified"])
    assert_array_equal(pack(source({"a.tif": infrared}))["images"], [image])
    clear = tiff(image, photometric="rgb", extrasamples=["unassalpha"])
    assert pack(source({"a.tif": clear}))["images"].shape[3] == 3


@pytest.mark.parametrize(("bits", "dtype"), [(10, "u2"), (14, "u2"), (12, "i2"), (24, "i4")])
def test_packed_bits_keep_their_values(pack, source, bits, dtype):
    image = numbers((H, W), dtype) >> max(16 - bits, 0)
    assert_array_equal(
        pack(source({"a.tif": packed_tiff(image, bits)}))["images"][0, ..., 0], image
    )


STACK = numbers((3, 2, H, W), "u2")  # slices, channels
SWAPPED = STACK.swapaxes(0, 1)
REVERSED = (
    '<OME><Image><Pixels DimensionOrder="XYCZT" SizeC="2" SizeZ="3" SizeT="1">'
    + "".join(f'<TiffData IFD="{5 - i}" FirstC="{i % 2}" FirstZ="{i // 2}"/>' for i in range(6))
    + "</Pixels></Image></OME>"
)


@pytest.mark.parametrize(
    "data",
    [
        tiff(STACK, imagej=True, metadata={"axes": "ZCYX"}),
        tiff(STACK, imagej=True, truncate=True, metadata={"axes": "ZCYX"}),
        tiff(SWAPPED, ome=True, metadata={"axes": "CZYX"}, compression="zlib"),
        tiff(*STACK, ome=True, metadata={"axes": "CYX"}),
        tiff(STACK.reshape(6, H, W)[::-1], description=REVERSED, metadata=None),
        tiff(SWAPPED, metadata={"axes": "CZYX"}),
    ],
    ids=["imagej", "imagej-large", "ome", "ome-series", "ome-placed", "tifffile"],
)
def test_a_stack_gives_its_slices_with_their_channels(pack, source, data):
    assert_array_equal(pack(source({"a.tif": data}))["images"], STACK.transpose(0, 2, 3, 1))


def test_colour_pages_of_imagej_are_pictures(pack, source):
    film = numbers((3, H, W, 3))
    data = tiff(film, imagej=True, photometric="rgb")
    assert_array_equal(pack(source({"a.tif": data}))["images"], film)


def test_reduced_pages_and_masks_are_no_pictures(pack, source):
    a, b = numbers((2, 32, 48))
    marked = a, (a[::2, ::2], {"subfiletype": 1}), (a > 9, {"subfiletype": 4, "photometric": 4}), b
    files = {"a.tif": tiff(*marked), "b.tif": tiff(b, b[::2, ::2], b[::4, ::4], metadata=None)}
    assert_array_equal(pack(source(files))["images"][..., 0], [a, b, b])


def test_stacks_pair_up_and_are_the_same_from_an_archive_encoded_and_on_ranks(
    ganglion, pack, source, tmp_path
):
    a, b = numbers((19, H, W), "i2"), numbers((19, H, W, 2), "f4")
    files = {"A/x.tif": tiff(a, metadata=None), "B/x.npy": npy(b)}
    for path, ranks in (source(files), None), (source("x.tar.gz", tarred(files, "gz")), 3):
        packed = pack(path, "--layout=paired", ranks=ranks)
        assert_array_equal(packed["A/images"][..., 0], a)
        assert_array_equal(packed["B/images"], b)
    ganglion("pack", path, tmp_path / "encoded.h5", "--layout=paired", "--store=encoded")
    for name in "out", "encoded":
        ganglion("inspect", tmp_path / f"{name}.h5", f"--preview={tmp_path}/{name}.png")
    assert (tmp_path / "out.png").read_bytes() == (tmp_path / "encoded.png").read_bytes()


def test_a_stacks_pictures_have_the_label_of_their_file(pack, source):
    labels = '{"labels": [["a.tif", 1], ["b.tif", 0]]}'
    files = {"a.tif": tiff(STACK[0]), "b.tif": tiff(STACK[1, 0]), "dataset.json": labels}
    assert list(pack(source(files))["labels"]) == [1, 1, 0]


def test_no_data_and_nan_are_named_and_stored_as_black(pack, source):
    image = np.random.default_rng(0).uniform(100, 900, (H, W)).astype("f4")
    image[0, :3] = -5, np.nan, -5
    packed = pack(source({"a.tif": tiff(image, extratags=[(42113, "s", 0, "-5", True)])}))
    assert "3 missing values" in packed["said"]
    assert_array_equal(packed["images"][0, 0, :3, 0], [image[image > 0].min()] * 3)


@pytest.mark.parametrize(
    ("name", "data", "saying"),
    [
        ("a.tif", tiff(*STACK[:, 0], metadata=None)[:-900], "cut short"),
        ("a.tif", tiff(STACK[0, 0].astype("c8")), "complex"),
        ("a.tif", tiff(np.zeros((2, 2, 4097), "u1"), planarconfig="contig"), "limit is 4096"),
        (
            "a.tif",
            tiff(STACK[0, 0], description="ImageJ=1\nimages=9999999", metadata=None),
            "limit",
        ),
        ("a.npy", npy(STACK)[:-1], "cut short"),
        ("a.npy", npy(STACK[None]), "2 to 4 axes"),
        ("a.npy", npy(np.zeros((2, 16385), "u1")), "16384 pixels a side"),
        ("a.npy", npy(np.zeros((9, H, W))), "--axes=CHW"),
        ("a.npz", npz(a=STACK[0, 0], b=STACK[0, 1]), "several arrays"),
        ("data_batch_1", cifar_batch(numbers((2, 32, 32, 3)), [1]), "CIFAR"),
        ("a-00.tar", tarred({"a.png": encode(noise())})[:600], "cut short"),
        ("a.jp2", encode(smooth(0), "JPEG2000")[:-300], "JPEG 2000"),
        ("a.avif", encode(smooth(0), "AVIF")[:-30], "AVIF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_taken_is_refused_with_the_cause(refuses, source, name, data, saying):
    refuses(source({name: data}), saying)


def test_the_axes_of_an_array_are_told_by_its_shape_or_by_the_flag(pack, source):
    images, cube = numbers((6, H, W, 3)), numbers((9, H, W), "f4")
    for array in images, images.transpose(0, 3, 1, 2), np.asfortranarray(images):
        assert_array_equal(pack(source("all.npy", npy(array)))["images"], images)
    assert_array_equal(pack(source("all.npy", npy(cube)))["images"], cube[..., None])
    bands = numbers((H, W, 5), "f4")
    assert_array_equal(pack(source("one.npy", npy(bands)))["images"], [bands])
    folder = source({"a.npy": npy(cube)})
    assert_array_equal(pack(folder, "--axes=CHW")["images"], [cube.transpose(1, 2, 0)])
    assert_array_equal(pack(folder, "--axes=HWN")["images"][..., 0], cube.transpose(2, 0, 1))


def test_arrays_beside_pictures_are_no_pictures(pack, source):
    files = {"cats/a.png": encode(noise()), "mean.npy": npy(STACK[0, 0]), "fid.npz": npz(s=STACK)}
    assert_array_equal(pack(source(files))["images"], [noise()])


def test_arrays_find_their_labels_and_splits(pack, source):
    x, y = numbers((7, H, W)), np.array([2, 0, 1, 1, 0, 2, 2])
    keras = source("a.npz", npz(x_test=x[5:], y_test=y[5:], x_train=x[:5], y_train=y[:5, None]))
    files = source({"images.npy": npy(x[..., None]), "labels.npy": npy(y)})
    each = source({f"{i}.npz": npz(image=x[i], label=y[i]) for i in range(7)})
    for path, flags, part in [
        (keras, [], slice(5)),
        (keras, ["--split=test"], slice(5, 7)),
        (source("a.npz", npz(arr_0=x, arr_1=y, mean=x[0])), [], slice(7)),
        (files, [], slice(7)),
        (each, [], slice(7)),
    ]:
        packed = pack(path, *flags)
        assert_array_equal(packed["images"][..., 0], x[part])
        assert_array_equal(packed["labels"], y[part])
    vectors = numbers((7, 2), "f4")
    assert_array_equal(pack(source("a.npz", npz(images=x, labels=vectors)))["labels"], vectors)


def test_the_arrays_of_npz_files_may_be_pairs(pack, source):
    a, b = numbers((2, 3, H, W), "f4")
    packed = pack(source({f"{i}.npz": npz(ct=a[i], mr=b[i]) for i in range(3)}), "--domains=mr,ct")
    assert_array_equal(packed["A/images"][..., 0], b)
    assert_array_equal(packed["B/images"][..., 0], a)


def test_hdf5_arrays_are_found_under_other_names(pack, refuses, tmp_path):
    images, labels, path = numbers((4, H, W, 3)), [1, 0, 2, 1], tmp_path / "own.hdf5"
    for arrays in [
        {"imgs": images.transpose(0, 3, 1, 2), "labels": labels},
        {"test/x": images[::-1], "test/y": labels[::-1], "train/x": images, "train/y": labels},
        {"fields": images, "targets": labels, "times": np.zeros((4, 9))},
    ]:
        with h5py.File(path, "w") as file:
            file.update(arrays)
        packed = pack(path)
        assert_array_equal(packed["images"], images)
        assert_array_equal(packed["labels"], labels)
    with h5py.File(path, "w") as file:
        file.update(u=images, v=images)
    refuses(path, "/u and /v")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_gives_its_training_batches_with_named_classes(pack, source, protocol):
    images, labels = numbers((6, 32, 32, 3)), [2, 0, 1, 1, 0, 2]
    files = {
        f"cifar/{name}": cifar_batch(images[at : at + 2], labels[at : at + 2], protocol=protocol)
        for name, at in {"data_batch_2": 2, "test_batch": 4, "data_batch_1": 0}.items()
    }
    files["cifar/batches.meta"] = pickle.dumps({b"label_names": [b"ant", b"bee", b"cod"]}, protocol)
    packed = pack(source("cifar.tar.gz", tarred(files, "gz")))
    assert_array_equal(packed["images"], images[:4])
    assert (list(packed["labels"]), packed["classes"][1]) == (labels[:4], b"bee")
    assert_array_equal(pack(source(files), "--split=test")["images"], images[4:])


def test_cifar_100_and_the_binary_version(pack, source):
    images = numbers((2, 32, 32, 3))
    records = b"".join(
        bytes([7 + i]) + x.transpose(2, 0, 1).tobytes() for i, x in enumerate(images)
    )
    for files in (
        {"train": cifar_batch(images, [7, 8], "fine_labels")},
        {"data_batch_1.bin": records},
    ):
        packed = pack(source(files))
        assert_array_equal(packed["images"], images)
        assert list(packed["labels"]) == [7, 8]


def test_lsun_gives_its_pictures_in_the_order_of_their_keys(pack, refuses, tmp_path):
    images, folder = [noise(i, 160, 150) for i in range(130)], tmp_path / "bedroom_train_lmdb"
    with lmdb.open(str(folder), map_size=1 << 26) as database, database.begin(write=True) as change:
        change.put(b"length", b"130")
        for i, image in enumerate(images):  # enough that the file is opened anew on the way
            change.put(b"%03d" % (500 - i), encode(image, "BMP"))
    assert_array_equal(pack(folder)["images"], images[::-1])
    (folder / "data.mdb").write_bytes((folder / "data.mdb").read_bytes()[:-9000])
    refuses(folder, "cut short")


def test_shards_are_one_source_with_the_classes_of_their_cls_files(pack, refuses, source):
    def shard(*samples, compression=""):
        members = {f"{i:02d}.png": encode(noise(i)) for i in samples}
        return tarred(members | {f"{i:02d}.cls": b"%d\n" % (i % 3) for i in samples}, compression)

    files = {
        "set-train-00.tar": shard(*range(9)),
        "set-train-01.tar.gz": shard(*range(9, 20), compression="gz"),
        "set-val-00.tar": shard(20),
        "preview.png": encode(noise(99, 5, 5)),
    }
    packed = pack(source(files), ranks=2)
    assert_array_equal(packed["images"], [noise(i) for i in range(20)])
    assert list(packed["labels"]) == [i % 3 for i in range(20)]
    assert list(pack(source(files), "--split=val")["labels"]) == [2]
    files["set-train-02.tar"] = tarred({"x.png": encode(noise())})
    refuses(source(files), "x.png in ")


def test_deflate64_is_named(refuses, source):
    data = bytearray(zipped({"a.png": encode(noise())}))
    for at in 8, data.index(b"PK\1\2") + 10:
        struct.pack_into("<H", data, at, 9)
    refuses(source("a.zip", bytes(data)), "Deflate64")


def heic(image, **options):
    out = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(image)).save(out, quality=95, **options)
    return out.getvalue()


def test_heic_and_avif_come_out_upright(pack, source):
    image, exif = smooth(1), Image.Exif()
    files = {"a.avif": encode(image, "AVIF", quality=95, subsampling="4:4:4", range="limited")}
    for turn, stored in {
        1: image,
        2: image[:, ::-1],
        4: image[::-1],
        5: image.swapaxes(0, 1),
        6: np.rot90(image),
        7: np.rot90(image, 2).swapaxes(0, 1),
        8: np.rot90(image, 3),
    }.items():
        exif[274] = turn
        files[f"{turn}.avif"] = encode(stored.copy(), "AVIF", quality=95, exif=exif.tobytes())
        if turn in (1, 6):
            files[f"{turn}.HEIC"] = heic(stored.copy(), exif=exif.tobytes())
    # These codecs lose about one level at that quality.
    assert np.abs(pack(source(files))["images"] - image.astype(int)).mean((1, 2, 3)).max() < 1.5
    grey = pack(source({"a.avif": encode(image[..., :1], "AVIF", quality=100)}))["images"]
    assert_array_equal(grey, [image[..., :1]])


def test_jpeg_2000_is_exact(pack, source):
    rgba, deep = noise(channels=4), numbers((H, W, 1), "u2")
    files = {
        "a.jp2": encode(noise(), "JPEG2000"),
        "b.j2k": encode(noise(), "JPEG2000", no_jp2=True),
    }
    assert_array_equal(pack(source(files))["images"], [noise()] * 2)
    assert_array_equal(pack(source({"a.jp2": encode(deep, "JPEG2000")}))["images"], [deep])
    clear = source({"a.jp2": encode(rgba, "JPEG2000")})
    assert_array_equal(pack(clear, "--channels=4")["images"], [rgba])
    assert pack(clear)["images"].shape[3] == 3


def as_viewed(data):
    image = Image.open(io.BytesIO(data))
    own = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    return ImageCms.profileToProfile(image, own, ImageCms.createProfile("sRGB"), outputMode="RGB")


def test_colour_profiles_become_srgb(pack, source):
    image, inks = smooth(2), Image.fromarray(smooth(3, 4)).tobytes()
    files = {
        f"a.{kind}": encode(image, kind, icc_profile=wide_profile())
        for kind in ("avif", "jpeg", "png", "tiff", "webp")
    }
    for kind in "jpeg", "tiff":
        cmyk = Image.frombytes("CMYK", (64, 48), inks)
        files[f"b.{kind}"] = encode(cmyk, kind, icc_profile=press_profile())
    wanted = np.array([as_viewed(data) for data in files.values()], int)
    assert np.abs(wanted[2] - image).mean() > 8
    # Two versions of Little CMS may round differently.
    assert np.abs(pack(source(files))["images"] - wanted).mean((1, 2, 3)).max() < 1


def test_a_profile_of_srgb_or_a_damaged_one_changes_nothing(pack, source):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    files = {"a.png": encode(noise(), icc_profile=srgb)}
    files["b.tif"] = encode(noise(), "TIFF", icc_profile=wide_profile()[:140])
    assert_array_equal(pack(source(files))["images"], [noise()] * 2)


def test_an_encoded_set_of_version_1_keeps_its_pictures(ganglion, source, tmp_path):
    """It was packed, and trained on, without colour profiles."""
    data, image = tmp_path / "old.h5", smooth(2)
    folder = source({"a.png": encode(image, icc_profile=wide_profile())})
    ganglion("pack", folder, data, "--store=encoded")
    with h5py.File(data, "r+") as file:
        file.attrs.modify("version", 1)
    ganglion("inspect", data, f"--preview={tmp_path}/seen.png")
    assert_array_equal(Image.open(tmp_path / "seen.png"), image)


def test_stacks_of_signed_bands_train_and_translate_in_their_units(ganglion, source, tmp_path):
    a, b = numbers((2, 5, 32, 32), "i2"), numbers((2, 2, 32, 32), "f4") + 5000
    b[0, 0, 0, 0] = np.nan
    files = {"A/x.tif": tiff(a, ome=True, metadata={"axes": "ZCYX"}), "B/x.npy": npy(b)}
    folder, run, out = source(files), tmp_path / "run", tmp_path / "out"
    ganglion("train", *PIX2PIX, f"--data={folder}", f"--outdir={run}")
    ganglion("translate", f"--network={run}", f"--input={folder}/A/x.tif", f"--outdir={out}")
    assert sorted(path.name for path in out.iterdir()) == ["x#0000.tif", "x#0001.tif"]
    result = tifffile.imread(out / "x#0001.tif")
    assert (result.shape, result.dtype) == ((32, 32, 2), np.float32)
    assert np.nanmin(b) <= result.min() < result.max() <= np.nanmax(b)
