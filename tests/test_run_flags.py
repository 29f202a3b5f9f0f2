"""A run remembers its flags, some may change, and --from and --resume go back."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest

from harness import write_pictures
from runs import TICK, tensors

TRANSLATOR = "--ngf=2 --ndf=2 --netG=resnet_6blocks --metrics=none --threads=1"


def kimg(images):
    return f"--kimg={(images - 0.5) / 1000}"


def about(folder, name="latest.h5"):
    with h5py.File(folder / name) as file:
        return json.loads(file["run.json"][()])


def scalar(folder, name):
    with h5py.File(folder / "latest.h5") as file:
        return float(file[name][()])


def report(folder):
    page = (folder / "report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def go_on(run, images, *flags, **how):
    return run.ganglion("train", f"--outdir={run.folder}", kimg(images), *flags, **how)


@pytest.fixture(scope="module")
def pairs(ganglion, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for seed, side in enumerate("AB"):
        write_pictures(folder / "pictures" / side, 3, (24, 24), 3, 0, seed)
    ganglion("pack", folder / "pictures", folder / "pairs.h5", "--layout=paired")
    return folder / "pairs.h5"


def test_the_folder_alone_continues_with_every_flag_from_any_directory(run, tmp_path):
    shutil.copy(run.data, tmp_path / "near.h5")
    flags = "--data=near.h5", "--val-data=near.h5", "--keep=100", "--tick=0.004", "--snap=1"
    run.train(20, *flags, "--gamma=3", cwd=tmp_path)
    before = about(run.folder)["options"]
    said = go_on(run, 24, cwd=run.folder).stdout

    assert len(run.checkpoints()) == 6
    after = about(run.folder)["options"]
    assert {key for key in before if before[key] != after[key]} == {"kimg", "data", "val-data"}
    assert re.findall(r"Changed .*?(--\S+)", said) == ["--kimg"]
    assert "is finished" in run.ganglion("train", f"--outdir={run.folder}").stdout
    run.ganglion.refuses("train", f"--outdir={run.folder}", "--gamma=4", saying="train nothing")

    go_on(run, 28, "--reset=val-data,keep")
    assert "val-data" not in about(run.folder)["options"]
    assert len(run.checkpoints()) == 3
    run.ganglion.refuses("train", f"--outdir={run.folder}", "--reset=cmax", saying="'cmax'")


@pytest.mark.slow
def test_a_schedule_survives_a_start_that_leaves_it_out(ganglion, pairs, tmp_path):
    model = ["train", "--cfg=pix2pix", f"--data={pairs}", *TRANSLATOR.split()]
    schedule = "--n-epochs=1", "--n-epochs-decay=2"
    ganglion(*model, *schedule, f"--outdir={tmp_path / 'straight'}")
    ganglion(*model, *schedule, f"--outdir={tmp_path / 'broken'}", kimg(2))
    ganglion(*model, f"--outdir={tmp_path / 'broken'}", "--reset=kimg")
    assert tensors(tmp_path / "broken/latest.h5") == tensors(tmp_path / "straight/latest.h5")


def test_changes_take_effect_and_are_printed_and_marked(run):
    run.train(8, "--aug=fixed", "--p=0.25", "--freezed=2", "--gamma=0")
    first = tensors(run.folder / "latest.h5")
    changes = "--p=0.5", "--batch=6", "--glr=0", "--gamma=2", "--freezed=0", "--mirror=1"
    said = go_on(run, 20, *changes, ranks=2).stdout
    assert said.count("Changed at 0.008 kimg: --gamma from 0 to 2.") == 1
    assert "--batch from 4 to 6" in run.text("log.txt")

    second = tensors(run.folder / "latest.h5")
    assert (about(run.folder)["step"], run.saved()) == (4, 20)
    assert scalar(run.folder, "augment_p") == 0.5
    assert scalar(run.folder, "adam_steps/D") == 2  # begun afresh for the thawed layers
    assert scalar(run.folder, "adam_steps/G") == 5
    assert first["G.mapping.fc0.weight"] == second["G.mapping.fc0.weight"]
    assert first["D.b8.fromrgb.weight"] != second["D.b8.fromrgb.weight"]

    go_on(run, 26, "--aug=ada")
    assert scalar(run.folder, "augment_p") == 0.5
    marks = report(run.folder)["changes"]
    assert {"images": 8, "flag": "glr", "from": "0.002", "to": "0"} in marks
    assert {"images": 20, "flag": "aug", "from": "fixed", "to": "ada"} in marks


def test_another_batch_keeps_a_pool_of_pictures_and_a_length_in_steps(
    ganglion, pairs, tiny_data, tmp_path
):
    where = f"--outdir={tmp_path / 'cycle'}"
    model = "--cfg=cyclegan", f"--data={pairs}", *TRANSLATOR.split(), "--pool-size=4"
    ganglion("train", *model, where, "--batch=2", kimg(6))
    ganglion("train", where, "--batch=1", kimg(7))
    with h5py.File(tmp_path / "cycle/latest.h5") as file:
        pool = file["pool_A"][()].reshape(4, -1)
    assert len(np.unique(pool, axis=0)) == 4
    assert pool.any(axis=1).all()

    where = f"--outdir={tmp_path / 'vgg'}"
    model = "--cfg=vgg-a", f"--data={tiny_data}", "--width=1", "--hidden=4", "--resolution=32"
    ganglion("train", *model, where, "--batch=2", "--epochSize=2", "--nEpochs=1", "--threads=1")
    ganglion("train", where, "--batch=5", "--nEpochs=2")
    end = about(tmp_path / "vgg")
    assert (end["step"], end["images"]) == (4, 14)
    assert report(tmp_path / "vgg")["best"]["images"] == end["best"]["images"]


def test_a_branch_goes_on_as_its_parent_did(run, tmp_path):
    write_pictures(tmp_path / "pictures", 9, (8, 8), 3, 0, 0)
    run.data = tmp_path / "pictures"
    run.train(2 * TICK, "--snap=1")
    parent, fork = run.folder, run.folder / f"checkpoint-{TICK:010d}.h5"
    run.ganglion.refuses(*run.words(f"--from={fork}"), saying="another --outdir", status=2)
    run.ganglion.refuses(*run.words(f"--resume={fork}"), saying="--from goes back", status=2)

    run.folder = tmp_path / "branch"
    words = "train", f"--from={fork}", f"--outdir={run.folder}"
    network = parent / f"network-{TICK:010d}.h5"
    run.ganglion.refuses(*words, f"--from={network}", saying="--resume")
    run.ganglion.refuses(*words, "--cmax=8", saying="--cmax=8 contradicts")
    assert not run.folder.exists()
    run.ganglion(*words)
    assert tensors(run.folder / "latest.h5") == tensors(parent / "latest.h5")
    assert run.ticks() == [TICK, 2 * TICK]

    run.ganglion.refuses(*words, f"--from={parent}", saying="is not what the run")
    fork.unlink()
    run.ganglion(*words, kimg(2 * TICK + 4))
    assert run.saved() == 2 * TICK + 4


def test_resume_takes_the_shape_of_its_file_and_only_that_file(run, tmp_path):
    run.train(4)
    weights = shutil.copy(run.folder / "latest.h5", tmp_path / "weights.h5")
    run.train(8)
    later = shutil.copy(run.folder / "latest.h5", tmp_path / "later.h5")

    tuned = tmp_path / "tuned"
    words = "train", f"--data={run.data}", f"--outdir={tuned}", "--metrics=none", "--batch=4"
    run.ganglion(*words, f"--resume={weights}", "--kimg=0")
    source, loaded = tensors(weights), tensors(tuned / "latest.h5")
    assert all(loaded[name] == source[name] for name in source if re.match(r"\w+\.", name))
    plan = run.ganglion.json("plan", f"--resume={weights}", "--resolution=8", "--batch=4", "--json")
    assert (
        plan["parameters"] == run.ganglion.json("plan", f"--outdir={tuned}", "--json")["parameters"]
    )

    run.ganglion.refuses(*words, f"--resume={later}", saying="is not what the run", ranks=2)
    run.ganglion(*words, f"--resume={shutil.copy(weights, tmp_path / 'copy.h5')}")
    shutil.move(later, weights)
    run.ganglion.refuses(*words, f"--resume={weights}", saying="is not what the run")
    weights.unlink()
    run.ganglion(*words, f"--resume={weights}", kimg(4))


@pytest.mark.parametrize("other", ["--cmax=6 --cbase=64 --w-dim=6", "--cfg=stylegan3-t"])
def test_resume_is_refused_when_little_fits(run, make_data, tmp_path, other):
    run.data = make_data()
    run.train(4, "--kimg=0")
    source, run.folder = run.folder, tmp_path / "tuned"
    words = run.words(f"--resume={source}", "--kimg=0", *other.split())
    for trial in [], ["--dry-run"]:
        run.ganglion.refuses(*words, *trial, saying="under half")
    assert not run.folder.exists()
    assert "Starting from" in run.ganglion(*words, "--force", "--dry-run").stdout


def test_the_model_is_named_with_one_dash_or_asked_for(ganglion, tmp_path):
    for words in ("-netType", "alexnet", "-nClasses", "3"), ("-cfg=stylegan2", "-resolution", "8"):
        assert ganglion.json("plan", *words, "--json")["parameters"]
    ganglion.refuses("train", f"--outdir={tmp_path}", "--gamma=1", saying="--cfg is required")


def test_a_conditional_network_resumes_with_labels_if_the_data_has_any(run, tmp_path):
    run.data = tmp_path / "pictures"
    write_pictures(run.data, 8, (8, 8), 3, 2, 0)
    run.train(4, "--cond=1", "--kimg=0")
    words = "train", f"--resume={run.folder}", f"--outdir={tmp_path / 'tuned'}", "--dry-run"
    assert '"cond": true' in run.ganglion(*words, f"--data={run.data}").stdout
    assert '"cond": false' in run.ganglion(*words, f"--data={run.data / 'class0'}").stdout
