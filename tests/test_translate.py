"""`translate`: any folder of pictures through a trained pix2pix or CycleGAN."""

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
        where = f"--network={trained(model)[0]}", f"--input={tmp_path / source}", f"--outdir={out}"
        ganglion("translate", *where, "--threads=1", *flags, **how)
        return {path.name: np.asarray(Image.open(path)) for path in out.iterdir()}

    return run


def test_pictures_keep_their_sizes_and_names_on_any_ranks(translate, tmp_path):
    save(tmp_path / "in/a.png", (40, 24))
    save(tmp_path / "in/b.v2.jpg", (33, 51), "L")
    save(tmp_path / "in/c.png", (40, 24), "RGBA", seed=1)
    save(tmp_path / "in/sub/c.png", (8, 8))
    alone = translate("cyclegan", "--preprocess=none")
    assert {name: pixels.shape for name, pixels in alone.items()} == {
        "a.png": (24, 40, 3),
        "b.v2.png": (52, 32, 3),
        "c.png.png": (24, 40, 3),
        "sub_c.png.png": (8, 8, 3),
    }
    shared = translate("cyclegan", "--preprocess=none", ranks=3)
    assert all(np.array_equal(shared[name], alone[name]) for name in alone)
    assert {pixels.shape for pixels in translate("cyclegan").values()} == {(32, 36, 3)}


def test_direction_picks_the_generator_and_the_half(translate, tmp_path):
    pair = save(tmp_path / "pairs/x.png", (72, 32))
    (tmp_path / "in").mkdir()
    Image.fromarray(pair[:, 36:]).save(tmp_path / "in/x.png")
    backwards = translate("cyclegan", "--direction=BtoA")["x.png"]
    half = translate("cyclegan", "--direction=BtoA", "--dataset_mode=aligned", source="pairs")
    assert np.array_equal(half["x.png"], backwards)
    assert not np.array_equal(translate("cyclegan")["x.png"], backwards)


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
        ("pix2pix", "--preprocess=none", "nearest size that works is 256x128"),
        ("pix2pix", "--direction=BtoA", "Leave --direction out"),
        ("cyclegan", "--outdir={}/in", "would overwrite"),
        ("cyclegan", "--input={}/empty", "no pictures"),
        ("cyclegan", "--input={}/damaged", "bad.png"),
        ("cyclegan", "--memory=1K", "smallest budget"),
        ("vgg-a", "--eval", "ganglion eval"),
    ],
)
def test_a_wrong_request_is_refused_and_leaves_nothing(
    ganglion, trained, tmp_path, model, flag, saying
):
    save(tmp_path / "in/x.png", (240, 100))
    save(tmp_path / "damaged/a.png", (36, 32))
    (tmp_path / "damaged/bad.png").write_text("not a picture")
    (tmp_path / "empty").mkdir()
    where = f"--network={trained(model)[0]}", f"--input={tmp_path}/in", f"--outdir={tmp_path}/out"
    ganglion.refuses("translate", *where, flag.format(tmp_path), saying=saying, ranks=2)
    assert not (tmp_path / "out").exists()
