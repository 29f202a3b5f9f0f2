"""`translate`: any folder of pictures through a trained pix2pix or CycleGAN."""

import zipfile

import numpy as np
import pytest
from PIL import Image


def save(path, size, mode="RGB", seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(path)
    return pixels


@pytest.fixture
def translate(ganglion, trained, tmp_path):
    """Translates the folder `source`, and gives the results' pixels by name."""
    runs = iter(range(100))

    def run(model, *flags, source="in", **how):
        out = tmp_path / f"out{next(runs)}"
        network = trained(model)[0] if isinstance(model, str) else model
        where = f"--network={network}", f"--input={tmp_path / source}", f"--outdir={out}"
        ganglion("translate", *where, "--threads=1", *flags, **how)
        return {
            str(x.relative_to(out)): np.asarray(Image.open(x))
            for x in out.rglob("*")
            if x.is_file()
        }

    return run


def test_pictures_keep_their_sizes_and_names_on_any_ranks(translate, tmp_path):
    save(tmp_path / "in/a.png", (40, 24))
    save(tmp_path / "in/b.v2.jpg", (33, 51), "L")
    save(tmp_path / "in/c.png", (40, 24), "RGBA", seed=1)
    save(tmp_path / "in/sub/c.png", (8, 8))
    alone = translate("cyclegan")
    assert {name: pixels.shape for name, pixels in alone.items()} == {
        "a.png": (24, 40, 3),
        "b.v2.png": (51, 33, 3),
        "c.png": (24, 40, 3),
        "sub/c.png": (8, 8, 3),
    }
    shared = translate("cyclegan", "--preprocess=none", ranks=3)
    assert all(np.array_equal(shared[name], alone[name]) for name in alone)
    resized = translate("cyclegan", "--preprocess=resize_and_crop")
    assert {pixels.shape for pixels in resized.values()} == {(32, 36, 3)}


@pytest.mark.parametrize("size", [(1, 1), (130, 37)])
def test_a_size_that_the_network_cannot_take_is_mirrored_and_cropped(translate, tmp_path, size):
    pixels = save(tmp_path / "in/odd.png", size)
    margins = (0, -size[1] % 128), (0, -size[0] % 128), (0, 0)
    Image.fromarray(np.pad(pixels, margins, "reflect")).save(tmp_path / "in/whole.png")
    results = translate("pix2pix", "--eval")
    assert np.array_equal(results["odd.png"], results["whole.png"][: size[1], : size[0]])


def test_direction_picks_the_generator_and_the_half(translate, tmp_path):
    pair = save(tmp_path / "pairs/x.png", (72, 32))
    (tmp_path / "in").mkdir()
    Image.fromarray(pair[:, 36:]).save(tmp_path / "in/x.png")
    backwards = translate("cyclegan", "--direction=BtoA")["x.png"]
    half = translate("cyclegan", "--direction=BtoA", "--dataset_mode=aligned", source="pairs")
    assert np.array_equal(half["x.png"], backwards)
    assert not np.array_equal(translate("cyclegan")["x.png"], backwards)


def test_every_picture_gets_a_result_of_its_own(translate, tmp_path):
    results = {
        "a/x.png": "a/x.png",
        "b/x.png": "b/x.png",
        "a_x.png.png": "a_x.png.png",
        "y.png": "y.png",
        "y.jpg.png": "y.jpg.png",
        "y.jpg": "y.jpg.png.png",
        "y.png.jpg": "y.png.png",
        "z.png/w.bmp": "z.png/w.png",
        "z.jpg": "z.jpg.png",
    }
    for index, name in enumerate(results):
        save(tmp_path / "in" / name, (8 + 4 * (index % 3), 8))
    widths = {name: x.shape[1] for name, x in translate("cyclegan", "--preprocess=none").items()}
    assert widths == {name: 8 + 4 * (index % 3) for index, name in enumerate(results.values())}


def test_an_archives_names_stay_inside_the_outdir(translate, tmp_path):
    save(tmp_path / "x.png", (8, 8))
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for name in "../up.png", "/sub/x.png", "__/up.png":
            archive.writestr(name, (tmp_path / "x.png").read_bytes())
    assert set(translate("cyclegan", source="in.zip")) == {
        "__/up.png",
        "sub/x.png",
        "__/up.png.png",
    }


def test_a_network_of_joined_pairs_gets_the_source_halves(ganglion, translate, tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        pair = save(tmp_path / f"facades/{split}/{split}.png", (64, 32), seed=seed)
    for folder, pixels in ("in", pair[:, :32]), ("loose", pair):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels).save(tmp_path / folder / "test.png")
    run, data = tmp_path / "run", f"--data={tmp_path}/facades"
    small = "--netG=resnet_6blocks", "--ngf=2", "--ndf=2", "--kimg=0", "--metrics=none"
    ganglion("train", "--cfg=pix2pix", data, "--layout=side-by-side", f"--outdir={run}", *small)
    half = translate(run, "--eval")["test.png"]
    for source in "facades", "facades/test", "loose":
        results = translate(run, "--eval", source=source)
        assert list(results) == ["test.png"]
        assert np.array_equal(results["test.png"], half)
    assert list(translate(run, "--phase=val", source="facades")) == ["val.png"]
    assert translate("pix2pix", source="loose")["test.png"].shape == (32, 64, 3)


@pytest.mark.parametrize(
    ("source", "target", "flags"),
    [
        ("input", "target", []),
        ("A_test", "B_test", []),
        ("test_label", "test_img", []),
        ("val/dapi", "val/actin", ["--domains=dapi,actin"]),
    ],
)
def test_domains_have_the_names_that_pack_knows(translate, tmp_path, source, target, flags):
    save(tmp_path / "in" / source / "sub/x.png", (8, 8))
    save(tmp_path / "in" / target / "sub/y.png", (8, 8))
    assert list(translate("cyclegan", *flags)) == ["sub/x.png"]


@pytest.mark.parametrize("folder", ["{}{}", "zoo/{}/{}", "{1}/{0}"])
def test_a_dataroot_of_two_domains_gives_the_directions_source(translate, tmp_path, folder):
    for split in "train", "Test":
        for side in "AB":
            save(tmp_path / "in" / folder.format(split, side) / f"{split}{side}.png", (8, 8))
    assert list(translate("cyclegan")) == ["TestA.png"]
    assert list(translate("cyclegan", "--direction=BtoA", "--phase=train")) == ["trainB.png"]


def test_a_folder_that_happens_to_be_called_test_hides_nothing(translate, tmp_path):
    for name in "x.png", "test/y.png", "A/z.png":
        save(tmp_path / "in" / name, (8, 8))
    assert set(translate("cyclegan")) == {"x.png", "test/y.png", "A/z.png"}


def test_dropout_follows_the_seed_unless_eval_is_given(translate, tmp_path):
    save(tmp_path / "in/x.png", (128, 128))

    def depends_on_seed(*flags):
        first, second = (translate("pix2pix", *flags, f"--seed={n}")["x.png"] for n in (1, 2))
        return not np.array_equal(first, second)

    assert depends_on_seed()
    assert not depends_on_seed("--eval")


@pytest.mark.parametrize(
    ("model", "flag", "saying"),
    [
        ("pix2pix", "--direction=BtoA", "Leave --direction out"),
        ("pix2pix", "--input={}/test", "--dataset-mode=aligned, and else --dataset-mode=single"),
        ("cyclegan", "--phase=val", "no pictures in a folder val/ or valA/"),
        ("cyclegan", "--outdir={}/in", "would overwrite"),
        ("cyclegan", "--input={}/empty", "no pictures"),
        ("cyclegan", "--input={}/damaged", "bad.png"),
        ("cyclegan", "--memory=1K", "smallest budget"),
        ("vgg-a", "--eval", "ganglion classify"),
    ],
)
def test_a_wrong_request_is_refused_and_leaves_nothing(
    ganglion, trained, tmp_path, model, flag, saying
):
    save(tmp_path / "in/x.png", (240, 100))
    save(tmp_path / "test/x.png", (240, 100))
    save(tmp_path / "damaged/a.png", (36, 32))
    (tmp_path / "damaged/bad.png").write_text("not a picture")
    (tmp_path / "empty").mkdir()
    where = f"--network={trained(model)[0]}", f"--input={tmp_path}/in", f"--outdir={tmp_path}/out"
    ganglion.refuses("translate", *where, flag.format(tmp_path), saying=saying, ranks=2)
    assert not (tmp_path / "out").exists()
