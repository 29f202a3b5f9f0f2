"""`generate` and `project`, on tiny networks."""

import itertools

import numpy as np
import pytest
from PIL import Image, ImageSequence


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


def alike(a, b):
    """Another batch size may round a pixel the other way."""
    return a.shape == b.shape and np.abs(a - b).max() <= 1


def cells(sheet, columns, rows):
    return [np.split(row, columns, 1) for row in np.split(sheet, rows)]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("noise", ["const", "random"])
def test_a_picture_depends_on_its_seed_and_not_on_the_ranks(generate, noise):
    alone = generate("--seeds=0-3,70", "--class=1", f"--noise-mode={noise}")
    spread = generate("--seeds=70,3,0-2", "--class=1", f"--noise-mode={noise}", ranks=3)
    assert names(alone) == names(spread) == [f"seed{n:04}.png" for n in (0, 1, 2, 3, 70)]
    assert all(alike(pixels(alone / name), pixels(spread / name)) for name in names(alone))
    assert not alike(pixels(alone / "seed0000.png"), pixels(alone / "seed0001.png"))


def test_noise_modes_differ_and_full_truncation_leaves_one_picture(generate):
    modes = [
        generate("--seeds=0", "--class=0", f"--noise-mode={m}") for m in ("const", "random", "none")
    ]
    for a, b in itertools.combinations(modes, 2):
        assert not alike(pixels(a / "seed0000.png"), pixels(b / "seed0000.png"))
    typical = generate("--seeds=0,1", "--class=0", "--trunc=0")
    assert alike(pixels(typical / "seed0000.png"), pixels(typical / "seed0001.png"))


def test_a_grid_has_a_row_for_each_class(generate):
    singles = generate("--seeds=4,5", "--class=all")
    grid = cells(
        pixels(generate("--seeds=4,5", "--class=0-2", "--grid", ranks=2) / "grid.png"), 2, 3
    )
    for row, column in itertools.product(range(3), range(2)):
        assert alike(grid[row][column], pixels(singles / f"seed{4 + column:04}-class{row}.png"))
    assert not alike(grid[0][0], grid[1][0])

    pages = generate("--seeds=0-4", "--class=0", "--grid=2x2")
    last = cells(pixels(pages / "grid0001.png"), 2, 2)
    assert alike(last[0][0], grid[0][0])
    assert not last[1][1].any()


def test_mixing_takes_the_chosen_layers_from_the_column(generate):
    def table(*layers):
        out = generate("--seeds=1,2", "--mix=3", "--class=0", *layers)
        return cells(pixels(out / "mixing.png"), 2, 3)

    (_, style), (seed, mixed), _ = table()
    assert not alike(mixed, style)
    assert not alike(mixed, seed)
    assert alike(seed, pixels(generate("--seeds=1", "--class=0") / "seed0001.png"))
    assert alike(table("--mix-layers=0-7")[2][1], style)


@pytest.mark.parametrize("model", ["stylegan2", "lightweight"])
def test_an_animation_loops_through_its_seeds(generate, model):
    flags = "--seeds=0,1", "--class=0", "--noise-mode=none"
    singles = generate(*flags, model=model)
    frames = generate(*flags, "--interpolate=4", "--frames", model=model, ranks=2)
    frames = [pixels(frames / f"frame{n:05}.png") for n in range(8)]
    assert alike(frames[0], pixels(singles / "seed0000.png"))
    assert alike(frames[4], pixels(singles / "seed0001.png"))
    assert alike(frames[1], frames[7])
    assert not alike(frames[1], frames[3])

    with Image.open(
        generate(*flags, "--interpolate", 4, model=model) / "interpolation.webp"
    ) as film:
        played = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]
    assert all(alike(a, b) for a, b in zip(frames, played, strict=True))


def test_stylegan3_moves_and_turns_its_picture(generate):
    def picture(*pose):
        return pixels(generate("--seeds=0", *pose, model="stylegan3-r") / "seed0000.png")

    plain = picture()
    # Half the side is a whole pixel at every layer's rate, but the margins are finite.
    assert np.abs(picture("--translate=0.5,0")[:, 8:] - plain[:, :8]).mean() < 0.1 * plain.std()
    assert alike(picture("--rotate=90"), np.rot90(plain))


def test_project_finds_a_latent_that_generate_takes_back(ganglion, generate, trained, tmp_path):
    target = generate("--seeds=9", "--class=2") / "seed0009.png"
    flags = f"--network={trained('stylegan2')[0]}", f"--target={target}", "--class=2"
    ganglion("project", *flags, f"--outdir={tmp_path}", "--threads=1")
    found = pixels(tmp_path / "projected.png")
    typical = pixels(generate("--seeds=0", "--class=2", "--trunc=0") / "seed0000.png")
    assert np.abs(found - pixels(target)).mean() < 0.1 * np.abs(typical - pixels(target)).mean()
    again = generate(f"--latent={tmp_path / 'latent.safetensors'}")
    assert alike(pixels(again / "latent0000.png"), found)


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--class=0", "--seeds is required"),
        ("--seeds=0", "3 classes"),
        ("--seeds=0 --class=3", "from 0 to 2"),
        ("--seeds=3-1 --class=0", "rising ranges"),
        ("--seeds=1, --class=0", "rising ranges"),
        ("--seeds=4294967296 --class=0", "4294967295"),
        ("--seeds=0 --class=0 --rotate=5", "StyleGAN3"),
        ("--seeds=0 --class=0 --translate=1", "two numbers"),
        ("--seeds=0 --class=0 --interpolate", "two seeds"),
        ("--seeds=0 --class=0 --grid=2x", "8x4"),
        ("--seeds=0 --class=0 --grid=600x1", "a side may have"),
        ("--seeds=0 --class=0 --mix=1 --mix-layers=99", "--mix-layers"),
        (f"--latent={__file__}", "test_generate.py"),
    ],
)
def test_a_wrong_request_is_refused_and_leaves_nothing(generate, flags, saying):
    assert not generate(*flags.split(), saying=saying).exists()


def test_a_network_of_another_kind_is_sent_to_its_command(generate):
    generate("--seeds=0", model="cyclegan", saying="ganglion translate", ranks=2)
