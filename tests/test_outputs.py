"""An output replaces only an earlier output of its own kind, and never an input."""

import json
import shutil
import signal
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

from harness import REFERENCE, finish, write_pictures
from runs import TINY, until
from tiny_models import edited


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def here(ganglion, trained, tmp_path):
    """Runs a command line in a folder with photos/, data.h5 and network.h5. A refusal must leave
    every file as it was."""
    run, data = trained("stylegan2")
    shutil.copy(run / "latest.h5", tmp_path / "network.h5")
    shutil.copy(data, tmp_path / "data.h5")
    write_pictures(tmp_path / "photos", 2, (36, 32), 3, 0, 0)

    def command(line, saying=None, **how):
        words = line.replace("ZEBRAS", str(trained("cyclegan")[0]) if "ZEBRAS" in line else "")
        if not saying:
            return ganglion(*words.split(), cwd=tmp_path, **how)
        before = contents(tmp_path)
        result = ganglion.refuses(*words.split(), cwd=tmp_path, saying=saying, **how)
        assert contents(tmp_path) == before
        return result

    return command


DRAW = "generate --network=network.h5 --outdir=out --class=0 --threads=1"
PROJECT = "project --network=network.h5 --outdir=out --class=0 --steps=1 --threads=1"
TRANSLATE = "translate --network=ZEBRAS --threads=1"


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("pack photos out/x.h5", "x.h5"),
        ("import network.h5 out/x.h5", "x.h5"),
        ("export network.h5 out/x.safetensors", "x.safetensors"),
        ("export network.h5 out/x.onnx", "x.onnx"),
        ("inspect data.h5 --preview=out/x.png", "x.png"),
        (f"{DRAW} --seeds=0-1", "seed0001.png"),
        (f"{DRAW} --seeds=0-1 --interpolate=2", "interpolation.webp"),
        (f"{PROJECT} --target=photos/0000.png", "target.png"),
        (f"{PROJECT} --target=photos/0000.png", "latent.safetensors"),
        (f"{TRANSLATE} --input=photos --outdir=out", "0001.png"),
    ],
)
def test_a_command_replaces_its_own_output_and_the_users_file_only_by_force(
    here, tmp_path, line, output
):
    path = tmp_path / "out" / output
    path.parent.mkdir()
    Image.new("RGB", (5, 4)).save(path, "WEBP" if output.endswith("webp") else "PNG")
    mine = path.read_bytes()
    here(line, saying=f"{output} is a picture, which")
    here(f"{line} --force")
    assert path.read_bytes() != mine
    here(line)
    assert not list(tmp_path.rglob("*.partial"))


def test_our_files_of_one_format_are_told_apart(here, tmp_path):
    here("import network.h5 data.h5", saying="data.h5 is a data set")
    here("pack photos network.h5", saying="network.h5 is a run's checkpoint", ranks=2)
    here("import network.h5 imported.h5")
    here("import imported.h5 network.h5", saying="network.h5 is a run's checkpoint")
    here("pack photos imported.h5", saying="imported.h5 is an imported network")
    here(f"{DRAW} --seeds=0")
    here("inspect data.h5 --preview=out/seed0000.png", saying="is a picture from `generate`")
    for name in "a.zip", "b.zip":
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.write(tmp_path / "photos/0000.png", "0.png")
    here("pack a.zip b.zip", saying="b.zip is an archive")


def test_not_even_force_replaces_an_input(here, trained, tmp_path):
    shutil.copytree(trained("stylegan2")[0], tmp_path / "run", symlinks=True)
    (tmp_path / "out").mkdir()
    shutil.copy(tmp_path / "photos/0000.png", tmp_path / "out/target.png")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/0000.png").symlink_to("../photos/0000.png")
    here("export network.h5 x.safetensors")
    for line in (
        "import network.h5 ./network.h5",
        f"import run run/{(tmp_path / 'run/latest.h5').readlink()}",
        "export x.safetensors x.safetensors",
        "pack photos photos/0001.png",
        "inspect data.h5 --preview=data.h5",
        f"{PROJECT} --target=out/target.png",
        f"{TRANSLATE} --input=links --outdir=photos",
    ):
        here(f"{line} --force", saying="is an input")


def test_translations_may_lie_among_the_inputs_but_not_among_the_ground_truth(here, tmp_path):
    for side in "AB":
        shutil.copytree(tmp_path / "photos", tmp_path / "pair" / side)
    here(f"{TRANSLATE} --input=pair --outdir=pair/B --force", saying="pair/B/0000.png")
    for _ in range(2):
        assert "Wrote 2 pictures" in here(f"{TRANSLATE} --input=photos --outdir=photos/out").stdout


def test_training_spares_a_data_h5_that_no_run_made(here, tmp_path):
    (tmp_path / "own").mkdir()
    with h5py.File(tmp_path / "own/data.h5", "w") as file:
        file["measurements"] = [1, 2, 3]
    train = f"train {' '.join(TINY)} --data=photos --resolution=8 --outdir=own --kimg=0"
    here(train, saying="own/data.h5")
    here(f"{train} --dry-run", saying="own/data.h5")
    (tmp_path / "own/data.h5").rename(tmp_path / "own/data.h5.new")
    here(train)
    assert (tmp_path / "own/data.h5.new").exists()


def test_two_packs_to_one_name_do_not_mix_and_a_killed_one_is_cleared_away(ganglion, tmp_path):
    write_pictures(tmp_path / "slow", 24, (8, 8), 3, 0, 0)
    write_pictures(tmp_path / "quick", 3, (8, 8), 3, 0, 1)
    out = tmp_path / "s.h5"

    def interrupted(number):
        process = ganglion.start("pack", tmp_path / "slow", out, "--resolution=1024", "--threads=1")
        until(lambda: any(x.stat().st_size for x in tmp_path.glob("*.partial")), "a draft", 0.001)
        process.send_signal(number)
        return process

    first = interrupted(signal.SIGSTOP)
    try:
        ganglion("pack", tmp_path / "quick", out)
        assert ganglion.json("inspect", out, "--verify", "--json")["images"] == 3
    finally:
        first.send_signal(signal.SIGCONT)
    assert finish(first).returncode == 0
    assert ganglion.json("inspect", out, "--verify", "--json")["images"] == 24

    finish(interrupted(signal.SIGTERM))
    assert not list(tmp_path.glob("*.partial"))
    finish(interrupted(signal.SIGKILL))
    assert list(tmp_path.glob("*.partial"))
    ganglion("pack", tmp_path / "quick", out)
    assert not list(tmp_path.glob("*.partial"))


def test_exports_and_imports_carry_no_paths_or_notes(here, ganglion, tmp_path):
    shutil.copy(tmp_path / "data.h5", tmp_path / "secret.h5")
    train = f"train {' '.join(TINY)} --kimg=0 --outdir=secret --desc=secret --metric-cache=secret/c"
    here(f"{train} --data={tmp_path}/secret.h5 --val-data=secret.h5")
    for line in "export secret x.safetensors", "export secret x.onnx", "import secret x.h5":
        here(line)
        assert b"secret" not in (tmp_path / line.split()[-1]).read_bytes()
    options = json.loads(safe_open(tmp_path / "x.safetensors", "np").metadata()["ganglion_options"])
    assert options["cmax"] == 4
    here("import x.safetensors y.h5")
    with h5py.File(tmp_path / "x.h5") as x, h5py.File(tmp_path / "y.h5") as y:
        assert np.array_equal(x["run.json"][()], y["run.json"][()])


def test_a_file_of_the_wrong_kind_is_named_as_what_it_is(here, tmp_path):
    here("export network.h5 x.safetensors")
    here("export network.h5 x.onnx")
    shutil.copy(REFERENCE / "import/cyclegan/latest_net_G.pth", tmp_path / "new.pth")
    shutil.copy(REFERENCE / "import/cyclegan/old_net_G.pth", tmp_path / "old.pth")
    for name, kind in {
        "x.onnx": "an ONNX export",
        "data.h5": "a data set",
        "photos/0000.png": "a picture",
    }.items():
        here(f"generate --network={name} --seeds=0 --outdir=out", saying=f"{name} is {kind}")
    here("inspect x.safetensors", saying="is a safetensors export, not a data set or checkpoint")
    here("eval --images=data.h5 --data=network.h5", saying="is a run's checkpoint, not a data set")
    for name in ("new.pth", "old.pth"):
        here(f"pack {name} y.h5", saying="is a PyTorch file, not a folder or archive")
    here("import data.h5 y.h5", saying="data.h5 is a data set")


@pytest.mark.parametrize(
    ("model", "line"),
    [
        ("stylegan2", f"{DRAW} --seeds=0-1 --interpolate=2"),
        ("stylegan2", f"{PROJECT} --target=photos/0000.png"),
        ("cyclegan", "translate --network=network.h5 --input=photos --outdir=out"),
    ],
)
def test_a_network_that_gives_nan_writes_no_black_pictures(
    here, ganglion, trained, tmp_path, model, line
):
    broken = edited(
        ganglion, trained(model)[0], r"b4.conv1.bias|G_A.model.1.weight", np.nan, tmp_path
    )
    here(f"import {broken} network.h5 --force")
    here(line, saying="pixels that are no numbers")
