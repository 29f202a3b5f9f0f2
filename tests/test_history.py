"""A run keeps its history, and no start loses what its folder holds."""

import json
import os
import re
import shutil

import h5py
import pytest

from harness import Program, write_pictures
from runs import TICK, TINY, Run, tensors

SCORED = "--snap=1", "--metrics=swd"


def about(path):
    with h5py.File(path) as file:
        return json.loads(file["run.json"][()].tobytes())


def series(folder, stem):
    return sorted(int(path.stem.split("-")[1]) for path in folder.glob(f"{stem}-*"))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def first(ganglion, make_data, tmp_path_factory):
    """Four scored snapshots, and what the start printed."""
    run = Run(ganglion, make_data(), tmp_path_factory.mktemp("history") / "run")
    return run, run.train(4 * TICK, *SCORED, "--keep=2").stdout


@pytest.fixture
def run(first, tmp_path):
    """A copy of that run."""
    shutil.copytree(first[0].folder, tmp_path / "run", symlinks=True)
    return Run(first[0].ganglion, first[0].data, tmp_path / "run")


def test_every_snapshot_keeps_its_networks_and_its_sheet(ganglion, run, tmp_path):
    snapshots = [TICK, 2 * TICK, 3 * TICK, 4 * TICK]
    assert series(run.folder, "checkpoint") == snapshots[-2:]
    assert series(run.folder, "network") == snapshots
    assert series(run.folder, "fakes") == [0, *snapshots]
    whole = tensors(run.folder / "latest.h5")
    networks = {name: x for name, x in whole.items() if re.match(r"(G|G_ema|D)\.", name)}
    assert tensors(run.folder / f"network-{4 * TICK:010}.h5") == networks

    oldest = run.folder / f"network-{TICK:010}.h5"
    line = json.loads(run.text("stats.jsonl").split("\n")[0])
    scores = ganglion.json("eval", f"--network={oldest}", f"--data={run.data}", "--threads=1")
    assert scores["swd"] == pytest.approx(line["swd"], rel=1e-3)  # in other batches


def test_the_start_says_how_much_disk_the_run_takes(first):
    run, printed = first
    said = float(re.search(r"Disk: up to ([\d.]+) MiB for 4 snapshots", printed)[1]) * 2**20
    files = [*run.folder.glob("*-*.h5"), run.folder / "best.h5", *run.folder.glob("*.png")]
    taken = sum(path.stat().st_size for path in files)
    assert taken < said < 2 * taken


def test_keep_networks_keeps_the_newest(run):
    run.ganglion.refuses(*run.words("--keep-networks=0"), saying="--keep-networks", status=2)
    run.train(5 * TICK, "--keep-networks=2", "--keep=1")
    assert series(run.folder, "network") == [4 * TICK, 5 * TICK]


def test_a_snapshot_that_has_only_its_checkpoint_gets_its_networks_before_pruning(run):
    path = run.folder / f"network-{3 * TICK:010}.h5"
    before = tensors(path)
    path.unlink()
    run.train(5 * TICK, "--keep=1", ranks=3)
    assert tensors(path) == before
    assert series(run.folder, "checkpoint") == [5 * TICK]


@pytest.mark.parametrize(
    "flags",
    [
        "--cfg=stylegan2 --cbase=32 --cmax=4 --z-dim=8 --w-dim=8",
        "--cfg=stylegan2 --cbase=32 --cmax=4 --z-dim=8 --w-dim=8 --kimg=1234",
        "--cfg=lightweight --resolution=64 --fmap-max=8",
        "--cfg=pix2pix --ngf=2 --ndf=2 --netG=resnet_6blocks --resolution=32 --load-size=32",
        "--cfg=cyclegan --ngf=2 --ndf=2 --netG=resnet_6blocks --resolution=32 --load-size=32",
        "--cfg=vgg-a --width=8 --hidden=16 --resolution=32 --imageSize=32",
    ],
)
def test_a_default_run_has_20_to_125_snapshots(ganglion, make_data, tmp_path, flags):
    data = make_data(12, (64, 64), classes=3) if "stylegan" not in flags else make_data()
    if "--ngf" in flags:
        data = tmp_path / "pictures"
        for side in "AB":
            write_pictures(data / side, 5, (32, 32), 3, 0, 0)
    where = f"--data={data}", f"--outdir={tmp_path / 'run'}"
    result = ganglion("train", *flags.split(), *where, "--threads=1", "--dry-run")
    assert 20 <= int(re.search(r"for (\d+) snapshots", result.stdout)[1]) <= 125


def test_a_run_that_was_copied_without_its_checkpoints_continues(run, tmp_path):
    moved = Run(run.ganglion, run.data, tmp_path / "moved")
    moved.folder.mkdir()
    for name in "latest.h5", "best.h5", "stats.jsonl", "options.json":
        shutil.copy(run.folder / name, moved.folder)
    before = contents(moved.folder)
    assert "is finished" in moved.train(TICK, *SCORED).stdout
    assert before.items() <= contents(moved.folder).items()

    for each in run, moved:
        each.train(5 * TICK, *SCORED)
    assert moved.ticks() == run.ticks()
    for name in "latest.h5", "best.h5":
        assert tensors(moved.folder / name) == tensors(run.folder / name)


@pytest.mark.parametrize("name", ["best.h5", f"network-{TICK:010}.h5"])
def test_a_folder_with_trained_weights_is_never_started_from_zero(run, tmp_path, name):
    tidied = Run(run.ganglion, run.data, tmp_path / "tidied")
    tidied.folder.mkdir()
    shutil.copy(run.folder / name, tidied.folder)
    before = contents(tidied.folder)
    run.ganglion.refuses(*tidied.words("--force", images=TICK), saying=name)
    assert contents(tidied.folder) == before


@pytest.mark.parametrize("name", ["options.json", "reals.png", "latest.h5"])
def test_a_new_run_spares_the_files_of_others(ganglion, make_data, tmp_path, name):
    (tmp_path / name).write_text("{}")
    ganglion.refuses(*Run(ganglion, make_data(), tmp_path).words(images=TICK), saying=name)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_going_back_sets_the_later_snapshots_aside(run):
    later = run.folder / f"network-{4 * TICK:010}.h5"
    before = later.read_bytes()
    run.checkpoints()[-1].unlink()
    run.train(3 * TICK + 4, *SCORED)
    assert (run.folder / "abandoned-1" / later.name).read_bytes() == before
    assert series(run.folder, "fakes")[-2:] == [3 * TICK, 3 * TICK + 4]
    lines = map(json.loads, run.text("stats.jsonl").splitlines())
    assert about(run.folder / "best.h5")["images"] == min(lines, key=lambda x: x["swd"])["images"]


def test_a_start_without_scores_leaves_the_best_alone(run):
    before = (run.folder / "best.h5").read_bytes()
    run.train(5 * TICK, "--metrics=none")
    assert (run.folder / "best.h5").read_bytes() == before


def test_scores_of_other_data_are_not_compared(run, make_data):
    best = run.folder / "best.h5"
    before, images = best.read_bytes(), about(best)["images"]
    result = run.train(5 * TICK, *SCORED, f"--val-data={make_data(seed=1)}")
    assert "starts afresh" in result.stdout
    assert (run.folder / f"best-{images:010}.h5").read_bytes() == before
    assert about(best)["images"] == 5 * TICK
    assert "best swd so far" in run.ganglion("inspect", best).stdout


def test_each_kind_of_score_has_its_own_best_and_its_own_direction(ganglion, tmp_path):
    for seed, side in enumerate("AB"):
        write_pictures(tmp_path / "pictures" / side, 4, (8, 8), 3, 0, seed)
    folder = tmp_path / "run"
    words = ["train", "--cfg=pix2pix", f"--data={tmp_path / 'pictures'}", f"--outdir={folder}"]
    words += ["--netG=resnet_6blocks", "--netD=pixel", "--ngf=2", "--ndf=2", "--threads=1"]
    words += ["--resolution=8", "--load-size=8", "--lr=0.01", "--tick=0.002", "--snap=1"]
    winners = []
    for metric, choose, kimg in ("l1", min, 0.008), ("psnr", max, 0.016):
        ganglion(*words, f"--metrics={metric}", f"--kimg={kimg}")
        lines = map(json.loads, (folder / "stats.jsonl").read_text().splitlines())
        scores = {line["images"]: line[metric] for line in lines if metric in line}
        winners.append(choose(scores, key=scores.get))
        assert about(folder / "best.h5")["images"] == winners[-1]
    assert series(folder, "best") == winners[:1]


def test_a_checkpoint_of_a_later_version_stops_the_start(run):
    with h5py.File(run.checkpoints()[-1], "r+") as file:
        file.attrs.modify("version", 99)
    before = contents(run.folder)
    result = run.ganglion.refuses(*run.words(images=5 * TICK), saying="version 99", ranks=2)
    assert "is damaged" not in result.stderr
    assert contents(run.folder) == before


def test_a_checkpoint_that_may_not_be_read_stops_the_start(run):
    before = contents(run.folder)
    newest = run.checkpoints()[-1]
    newest.chmod(0)
    program, words = run.ganglion, run.words(images=5 * TICK)
    if os.geteuid() == 0:  # who could read it all the same
        rights = "--bounding-set=-dac_override,-dac_read_search"
        program, words = Program("setpriv"), [rights, run.ganglion.path, *words]
    program.refuses(*words, saying="Permission denied")
    newest.chmod(0o644)
    assert contents(run.folder) == before


def test_a_sound_file_of_another_kind_is_not_called_damaged(ganglion, run, tmp_path):
    export = tmp_path / "sound.safetensors"
    ganglion("export", run.folder, export)
    words = f"--from={export}", f"--outdir={tmp_path / 'out'}"
    assert "is cut short" not in ganglion.refuses("train", *words, saying="import").stderr


def test_a_dry_run_checks_everything_and_writes_nothing(ganglion, run, tmp_path):
    write_pictures(tmp_path / "pictures", 4, (16, 16), 3, 0, 0)
    (tmp_path / "tmp").mkdir()
    env = {"TMPDIR": str(tmp_path / "tmp"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    new = "train", *TINY, f"--data={tmp_path / 'pictures'}", "--dry-run"
    outdir = f"--outdir={tmp_path / 'new/run'}"
    before = contents(tmp_path)

    result = ganglion(*new, outdir, "--gpus=8", f"--resume={run.folder}", env=env)
    assert "8 ranks" in result.stdout
    ganglion(*new, outdir, env=env, ranks=2)
    ganglion(*run.words("--dry-run", *SCORED), env=env)
    ganglion.refuses(*new, outdir, "--resume=absent.pkl", saying="absent.pkl", env=env)
    ganglion.refuses(*new, outdir, "--val-data=absent.h5", saying="absent.h5", env=env)
    ganglion.refuses(*new, f"--outdir={run.folder / 'log.txt/run'}", saying="log.txt", env=env)
    ganglion.refuses(*new, f"--outdir={run.folder}", saying="--data", env=env)
    assert contents(tmp_path) == before


def test_a_dry_run_judges_a_folder_among_the_pictures_as_a_start_does(ganglion, tmp_path):
    write_pictures(tmp_path, 4, (8, 8), 3, 2, 0)
    run = Run(ganglion, tmp_path, tmp_path / "run")
    run.train(4)
    assert "would continue" in run.train(8, "--dry-run").stdout
    run.folder = tmp_path / "class0"
    ganglion.refuses(*run.words("--dry-run"), saying="cannot hold a run")
