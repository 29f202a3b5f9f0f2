"""Results have the channels, type and units of the training data."""

import functools
import sys

import h5py
import numpy as np
import onnxruntime
import pytest
import tifffile
from PIL import Image

from harness import ROOT, Program
from tiny_models import STYLEGAN

QUICK = "--kimg=0", "--metrics=none", "--threads=1"
KINDS = {
    "float32": (5, (-0.25, 310.5)),
    "int16": (1, (-1000, 3000)),
    "uint16": (1, (200, 4095)),
    "uint8": (2, (0, 255)),
}
READERS = {".npy": np.load, ".tif": tifffile.imread, ".png": lambda x: np.asarray(Image.open(x))}


def read(path):
    return np.atleast_3d(READERS[path.suffix](path))


def write_data(path, **domains):
    """Each domain is (type, channels, range)."""
    with h5py.File(path, "w") as file:
        for name, (kind, channels, ends) in domains.items():
            values = np.random.default_rng(0).uniform(*ends, (4, 32, 32, channels)).astype(kind)
            array = file.create_dataset(f"{name.strip('_')}/images", data=values)
            array.attrs["range"] = ends


def run_onnx(ganglion, network, value, folder, *flags):
    ganglion("export", network, folder / "model.onnx", *flags)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    feed = {session.get_inputs()[0].name: value.astype(np.float32)}
    return session.run(None, feed)[0][0].transpose(1, 2, 0)


def in_units(picture, ends):
    return ends[0] + (np.clip(picture, -1, 1) + 1) / 2 * (ends[1] - ends[0])


@pytest.fixture(scope="module")
def generator(ganglion, tmp_path_factory):
    @functools.cache
    def train(kind):
        folder = tmp_path_factory.mktemp(kind)
        write_data(folder / "data.h5", _=(kind, *KINDS[kind]))
        where = f"--data={folder}/data.h5", f"--outdir={folder}/run"
        ganglion("train", "--cfg=stylegan2", *STYLEGAN.split(), *QUICK, *where)
        return folder / "run"

    return train


@pytest.mark.parametrize("kind", KINDS)
def test_generate_writes_the_datas_type_and_units(ganglion, generator, tmp_path, kind):
    flags = f"--network={generator(kind)}", "--seeds=3", f"--outdir={tmp_path}/out"
    for more in [[], [], ["--format=npy"], ["--format=npy"]]:  # each replaces its own earlier file
        ganglion("generate", *flags, *more)
    extension = ".png" if kind == "uint16" else ".tif"
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {extension, ".npy"}
    picture, array = (read(tmp_path / f"out/seed0003{x}") for x in (extension, ".npy"))
    channels, ends = KINDS[kind]
    assert (array.dtype, array.shape) == (kind, (32, 32, channels))
    assert picture.dtype == kind
    assert np.array_equal(picture, array)

    z = np.random.RandomState(3).randn(1, 8)
    wanted = in_units(run_onnx(ganglion, generator(kind), z, tmp_path, "--units=network"), ends)
    span = ends[1] - ends[0]
    assert wanted.std() > span / 50
    assert np.abs(array - wanted).max() < 1e-4 * span + 0.5 * (kind != "float32")


def test_bands_go_into_sheets_animations_and_pngs(ganglion, generator, tmp_path):
    flags = f"--network={generator('float32')}", "--seeds=0-2", f"--outdir={tmp_path}"
    for more in "--format=npy", "--format=png", "--grid=2", "--interpolate=1":
        ganglion("generate", *flags, more, ranks=2 if "grid" in more else None)
    first, (black, white) = np.load(tmp_path / "seed0000.npy"), KINDS["float32"][1]
    strip = np.hstack(first.transpose(2, 0, 1) - black) / (white - black)
    assert np.abs(read(tmp_path / "seed0000.png")[..., 0] - 65535 * strip).max() < 0.6
    assert np.abs(read_frame(tmp_path / "interpolation.webp") - 255 * strip).max() < 0.6
    sheet = read(tmp_path / "grid.tif")
    assert np.allclose(sheet[:32, :32], first, atol=0.01)
    assert (sheet[32:, 32:] == black).all()


def read_frame(path):
    return np.asarray(Image.open(path).convert("RGB"))[..., 0]


def test_project_keeps_the_range(ganglion, generator, tmp_path):
    where = f"--network={generator('uint16')}", f"--outdir={tmp_path}"
    ganglion("generate", *where, "--seeds=1")
    ganglion("project", *where, f"--target={tmp_path}/seed0001.png", "--steps=60", "--threads=1")
    target, found = (read(tmp_path / f"{x}.png").astype(float) for x in ("target", "projected"))
    assert np.array_equal(target, read(tmp_path / "seed0001.png"))
    assert np.abs(found - target).mean() < target.std() / 3


def test_translate_reads_and_writes_each_domains_units(ganglion, tmp_path):
    source, target = (500, 3000), (250, 320)
    write_data(tmp_path / "data.h5", A=("uint16", 1, source), B=("float32", 2, target))
    run, small = tmp_path / "run", "--netG=resnet_6blocks --ngf=4 --ndf=2 --init-type=kaiming"
    where = f"--data={tmp_path}/data.h5", f"--outdir={run}"
    ganglion("train", "--cfg=pix2pix", *small.split(), "--norm=none", *QUICK, *where)
    picture = np.random.default_rng(1).integers(*source, (32, 32), np.uint16)
    (tmp_path / "in").mkdir()
    Image.fromarray(picture).save(tmp_path / "in/x.png")
    Image.fromarray(picture + 20000).save(tmp_path / "in/shifted.png")

    flags = f"--network={run}", f"--input={tmp_path}/in", "--eval"
    assert "--range" in ganglion("translate", *flags, f"--outdir={tmp_path}/out").stderr
    ganglion("translate", *flags, f"--outdir={tmp_path}/told", "--range=20500,23000")
    result = read(tmp_path / "out/x.tif")
    assert np.array_equal(read(tmp_path / "told/shifted.tif"), result)

    scaled = (picture[None, None] - 500.0) / 1250 - 1
    wanted = in_units(run_onnx(ganglion, run, scaled, tmp_path, "--units=network"), target)
    assert result.dtype == np.float32
    assert wanted.std() > 1
    assert np.abs(result - wanted).max() < 0.01
    assert np.abs(run_onnx(ganglion, run, picture[None, None], tmp_path) - wanted).max() < 0.01


@pytest.mark.slow
def test_the_guide_learns_temperatures_from_five_bands(ganglion, tmp_path):
    Program(sys.executable)(ROOT / "docs/examples/make_bands.py", tmp_path / "scenes")
    small = "--netG=unet_128 --ngf=8 --ndf=4 --resolution=128 --preprocess=crop --lr=0.002"
    train = "train", "--cfg=pix2pix", "--data=scenes", "--outdir=run", "--kimg=0.2", "--threads=1"
    ganglion(*train, *small.split(), "--metrics=none", cwd=tmp_path)
    ganglion("translate", "--network=run", "--input=scenes", "--outdir=out", cwd=tmp_path)
    made, true = read(tmp_path / "out/00.tif"), read(tmp_path / "scenes/test/B/00.tif")
    assert (made.shape, made.dtype) == ((203, 301, 2), np.float32)
    errors, of_the_mean = (np.abs(x - true).mean((0, 1)) for x in (made, true.mean((0, 1))))
    assert (errors < of_the_mean / 2).all()


@pytest.mark.parametrize("form", ["tiff", "npy"])
def test_results_are_read_back_as_they_are(ganglion, generator, tmp_path, form):
    where = f"--network={generator('float32')}", f"--outdir={tmp_path}/out"
    ganglion("generate", *where, "--seeds=0-1", f"--format={form}")
    ganglion("pack", tmp_path / "out", tmp_path / "data.h5")
    with h5py.File(tmp_path / "data.h5") as file:
        assert np.array_equal(file["images"], [read(x) for x in sorted(tmp_path.glob("out/*"))])


def test_translate_takes_spare_bands_and_missing_values(ganglion, tmp_path):
    write_data(tmp_path / "data.h5", A=("int16", 1, (-500, 500)), B=("int16", 1, (-9, 90)))
    small = ["--netG=resnet_6blocks", "--ngf=4", "--ndf=2", "--init-type=kaiming", "--norm=none"]
    ganglion(
        "train", "--cfg=pix2pix", "--data=data.h5", "--outdir=run", *small, *QUICK, cwd=tmp_path
    )
    pages = np.random.default_rng(0).integers(-400, 400, (6, 21, 17), np.int16)
    pages[5, 3, 4] = -500
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/plain.tif", pages[5])
    pages[5, 3, 4] = -9999
    bands = pages[::-1].transpose(1, 2, 0)
    tifffile.imwrite(tmp_path / "in/bands.tif", bands, planarconfig="contig")

    translate = "translate", "--network=run", "--input=in", "--outdir=out", "--eval"
    ganglion.refuses(*translate, saying="--channels=1", cwd=tmp_path)
    assert "-9999" in ganglion(*translate, "--channels=1", cwd=tmp_path).stderr
    marked, plain = (read(tmp_path / f"out/{name}.tif") for name in ("bands", "plain"))
    assert (plain.shape, plain.dtype) == ((21, 17, 1), np.int16)
    assert plain.std() > 1
    assert np.array_equal(marked, plain)
