"""`train` and `bench` as a user meets them, on a tiny StyleGAN."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image

from harness import write_pictures

BATCH = 8
SMALL = [
    *("--cbase=128", "--cmax=8", "--z-dim=8", "--w-dim=8", "--map-depth=1", f"--batch={BATCH}"),
    *("--metrics=none", "--device=cpu", "--threads=1"),
]


@pytest.fixture
def train(ganglion, tiny_data, tmp_path):
    """Trains the run `name` up to `steps`, and gives the tensors of its checkpoint."""

    def run(name, steps, *flags, cfg="stylegan2", data=tiny_data, **how):
        where = [f"--data={data}", f"--outdir={tmp_path / name}", f"--kimg={steps * BATCH / 1000}"]
        ganglion("train", f"--cfg={cfg}", *SMALL, *where, *flags, **how)
        return tensors(tmp_path / name / "latest.h5")

    return run


def tensors(path):
    found = {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset) and item.dtype == np.float32:
            found[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(collect)
    return found


def differing(a, b):
    assert a.keys() == b.keys()
    return [name for name in a if a[name].tobytes() != b[name].tobytes()]


def stats(folder):
    return [json.loads(line) for line in (folder / "stats.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("cfg", "flags"),
    [
        ("stylegan2", ["--cond=1", "--mirror=1", "--target=0"]),
        ("stylegan2", ["--batch-gpu=1", "--aug=fixed"]),
        ("stylegan3-t", []),
        ("stylegan3-r", ["--cmax=4"]),
    ],
)
def test_a_continued_run_has_the_bits_of_one_that_never_stopped(train, cfg, flags):
    """Step 7 is inside an epoch, an ADA interval and both lazy regularisers' intervals."""
    straight = train("straight", 20, *flags, cfg=cfg, ranks=2)
    stopped = train("stopped", 7, *flags, cfg=cfg, ranks=2)
    continued = train("stopped", 20, *flags, cfg=cfg, ranks=2)
    assert "D.b4.fc.weight" in differing(stopped, straight)
    assert differing(continued, straight) == []


def test_the_split_changes_training_only_by_rounding(train):
    flags = ["--aug=fixed", "--p=0.6", "--cond=1"]
    start, alone = train("start", 0, *flags), train("alone", 4, *flags)
    train("changed", 2, *flags, ranks=5)
    others = [
        train("three", 4, *flags, ranks=3),
        train("five", 4, *flags, ranks=5),
        train("changed", 4, *flags, "--batch-gpu=1", ranks=3),
    ]
    names = [name for name in alone if name.startswith(("G.", "D.", "G_ema."))]

    def distance(a, b):
        return np.sqrt(sum(np.sum((a[name] - b[name]) ** 2) for name in names))

    # A wrong sample or draw would change the weights' path by a share of order one.
    for other in others:
        assert distance(other, alone) < 2e-3 * distance(alone, start)


def test_handing_results_on_saves_work_and_changes_nothing(ganglion, tmp_path):
    for seed, side in enumerate("AB"):
        write_pictures(tmp_path / "pairs" / side, 4, (32, 32), 3, 0, seed)
    flags = ["--cfg=pix2pix", "--netG=resnet_6blocks", "--ngf=4", "--ndf=4", "--resolution=32"]
    flags += ["--load-size=32", "--batch=2", "--norm=none", "--device=cpu", "--threads=1"]
    weights, work = [], []
    for name, cut in ("handed", []), ("repeated", ["--batch-gpu=1"]):
        where = [f"--data={tmp_path / 'pairs'}", f"--outdir={tmp_path / name}"]
        ganglion("train", *flags, *cut, *where, "--kimg=0.002", "--metrics=none")
        weights.append(tensors(tmp_path / name / "latest.h5"))
        work.append(ganglion.json("plan", *flags, *cut, "--json")["gflop_per_image"])
    assert work[0] < 0.9 * work[1]
    for network in "GD":  # after one step, the first moments are half of the gradient
        names = [name for name in weights[0] if name.startswith(f"adam_m/{network}.")]
        a, b = (np.concatenate([run[name].ravel() for name in names]) for run in weights)
        assert 1e4 * np.linalg.norm(a - b) < np.linalg.norm(a)


def test_a_run_leaves_its_files_and_a_finished_one_exits_at_once(train, tmp_path):
    train("run", 4, "--tick=0.016", "--snap=1", "--keep=1")
    folder = tmp_path / "run"
    assert [path.name for path in folder.glob("checkpoint-*")] == ["checkpoint-0000000032.h5"]
    for name in "reals.png", "fakes-0000000016.png", "fakes-0000000032.png":
        assert np.asarray(Image.open(folder / name)).std() > 1
    lines = stats(folder)
    assert [line["images"] for line in lines] == [16, 32]
    assert {"sec_per_kimg", "data_wait", "comm_wait", "loss_d_main"} <= lines[1].keys()
    assert json.loads((folder / "options.json").read_text())["resolution"] == "16x16"
    assert "tick 2" in (folder / "log.txt").read_text()

    before = (folder / "latest.h5").read_bytes()
    train("run", 4)
    assert (folder / "latest.h5").read_bytes() == before


def test_snapshots_do_not_change_the_weights(train):
    assert differing(train("seldom", 3), train("often", 3, "--tick=0.001", "--snap=1")) == []


def test_ada_raises_p_while_real_logits_are_above_the_target(train, make_data, tmp_path):
    train("run", 48, "--target=0", "--dlr=0.02", "--glr=0", "--tick=0.192", data=make_data(count=2))
    first, second = (line["augment_p"] for line in stats(tmp_path / "run"))
    assert 0 < first < second <= 12 * 4 * BATCH / 500000 * 1.001


@pytest.mark.parametrize(("size", "channels"), [((32, 16), 1), ((20, 12), 4), ((14, 14), 3)])
def test_other_shapes_of_picture_train(train, size, channels, tmp_path):
    data = tmp_path / "own.h5"
    with h5py.File(data, "w") as file:
        pixels = np.random.default_rng(0).integers(0, 256, (9, size[1], size[0], channels))
        file["images"] = pixels.astype(np.uint8)
    weights = train("run", 2, "--aug=fixed", data=data)
    assert all(np.isfinite(tensor).all() for tensor in weights.values())
    sheet = Image.open(tmp_path / "run/fakes-0000000016.png")
    assert (sheet.width % size[0], sheet.height % size[1]) == (0, 0)
    assert len(sheet.getbands()) == channels


def test_resume_loads_what_fits_and_freezed_keeps_it(train, tmp_path):
    source = train("source", 1)
    tuned = train("tuned", 2, f"--resume={tmp_path / 'source'}", "--freezed=2", "--seed=1")
    weights = [name for name in source if name.startswith("D.") and name.endswith(".weight")]
    layers = {name[:-7] for name in weights if not np.array_equal(source[name], tuned[name])}
    assert {"D.b16.conv1", "D.b16.skip", "D.b4.fc"} <= layers
    assert not {"D.b16.fromrgb", "D.b16.conv0"} & layers


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--gama=1"], "Did you mean --gamma?"),
        (["--batch=0"], "--batch takes"),
        (["--batch=6"], "--mbstd-group"),
        (["--resolution=32"], "16x16"),
        (["--data=/nonexistent.h5"], "/nonexistent.h5"),
        (["--data=/proc/version"], "/proc/version"),
        (["--outdir=/proc/run"], "/proc/run"),
        (["--resume=/nonexistent.pkl"], "/nonexistent.pkl"),
        (["--memory=1K"], "smallest budget"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(
    ganglion, tiny_data, tmp_path, flags, saying, ranks
):
    words = ["--cfg=stylegan2", *SMALL, f"--data={tiny_data}", f"--outdir={tmp_path / 'run'}"]
    ganglion.refuses("train", *words, "--kimg=0.01", *flags, saying=saying, ranks=ranks)
    assert list(tmp_path.iterdir()) == []


def test_photographs_pack_and_train(ganglion, shared, train, tmp_path):
    data = tmp_path / "flowers.h5"
    ganglion("pack", shared / "images/flowers", data, "--resolution=64")
    with h5py.File(data) as file:
        assert file["images"].shape == (443, 64, 64, 3)
    assert train("run", 1, data=data)["G_ema.synthesis.b64.torgb.weight"].shape == (3, 2, 1, 1)


def test_bench_times_whole_cycles(ganglion):
    result = ganglion.json(
        "bench", "--cfg=stylegan2", *SMALL, "--resolution=8", "--iterations=3", "--json", ranks=2
    )
    assert result["iterations"] == 16
    assert result["sec_per_kimg"] == pytest.approx(result["sec_per_step"] * 1000 / BATCH)
