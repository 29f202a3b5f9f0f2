"""A GPU's kernels are checked and timed at the start. The rig plants the faults and the times."""

import getpass
import json
import socket

import h5py
import numpy as np
import pytest

from rig_harness import OnRig, counts, needs_rig

pytestmark = needs_rig

TINY = "--cfg=stylegan2 --batch=4 --cbase=64 --cmax=8 --map-depth=1 --z-dim=8 --w-dim=8 --aug=noaug"
TINY = [*TINY.split(), "--threads=1", "--precision=fp32"]


@pytest.fixture(scope="module")
def data(make_data):
    return make_data(size=(8, 8))


@pytest.fixture
def train(data, tmp_path):
    """Gives the program's result. Each test has a cache of its own."""

    def run(program, folder, *flags, steps=2, cache="cache", **how):
        where = f"--data={data}", f"--outdir={tmp_path / folder}", f"--kimg={steps * 0.004}"
        env = {"XDG_CACHE_HOME": str(tmp_path / cache), **how.pop("env", {})}
        return program("train", *TINY, "--metrics=none", *where, *flags, env=env, **how)

    return run


def rig(**settings):
    return OnRig("ganglion", trials=1, **settings)


def tensors(folder):
    found = {}
    with h5py.File(folder / "latest.h5") as file:
        file.visititems(lambda name, item: found.update({name: item}))
        return {k: v[()] for k, v in found.items() if getattr(v, "dtype", None) == "f4"}


def expect_same_training(found, expected):
    """The weights, and Adam's second moments, which are the squared gradients."""
    for moments in True, False:
        names = [name for name in expected if name.startswith("adam_v/") == moments]
        ours, theirs = (np.concatenate([x[n].ravel() for n in names]) for x in (found, expected))
        assert np.linalg.norm(ours - theirs) <= 1e-4 * np.linalg.norm(theirs)


def problems(folder):
    return json.loads((folder / "tuning.json").read_text())["problems"]


def by_cudnn(folder):
    found = [p for p in problems(folder) if p["candidates"][0]["name"].startswith("engine")]
    assert found
    return found


def choices(folder):
    return {p["id"]: p["chosen"] for p in problems(folder)}


@pytest.mark.parametrize(
    ("fault", "saying", "verdict"),
    [
        ("engine-wrong", "gives wrong numbers", "wrong"),
        ("engine-fails", "fails to run", "fails"),
        ("fast-wrong", "'sliding' is dropped for the fir", "passed"),
        ("capture-fails", "launch by launch", "passed"),
    ],
)
def test_training_gets_round_a_fault(train, ganglion, tmp_path, fault, saying, verdict):
    result = train(rig(fault=fault, report=tmp_path / "counts"), "gpu", "--nobench")
    train(ganglion, "cpu", "--device=cpu")
    assert saying in result.stderr
    assert {p["candidates"][0]["verdict"] for p in by_cudnn(tmp_path / "gpu")} == {verdict}
    assert (counts(tmp_path / "counts")["graph_launches"] == 0) == (fault == "capture-fails")
    assert counts(tmp_path / "counts")["timed_trials"] == 0
    expect_same_training(tensors(tmp_path / "gpu"), tensors(tmp_path / "cpu"))


@pytest.mark.parametrize("fault", ["", "cublas-fails"])
def test_large_matrix_products_go_to_the_library_unless_it_fails(data, tmp_path, fault):
    flags = "--cfg=stylegan2-pytorch --attn-layers=1 --network-capacity=2 --batch=2 --latent-dim=8"
    flags += " --style-depth=1 --gradient-accumulate-every=1 --num-train-steps=1 --nobench"
    where = f"--data={data}", f"--outdir={tmp_path / 'run'}", "--metrics=none"
    result = rig(fault=fault, report=tmp_path / "counts")("train", *flags.split(), *where)
    assert ("'cuBLASLt' is dropped" in result.stderr) == bool(fault)
    assert (counts(tmp_path / "counts")["library_products"] == 0) == bool(fault)


def test_a_run_stops_before_its_first_step_if_nothing_right_is_left(train, tmp_path):
    result = train(rig(fault="conv_dw-wrong"), "run", "--nobench", ranks=2, status=1)
    assert result.stderr.count("no kernel does the conv_dw") == 1
    assert not (tmp_path / "run/latest.h5").exists()


def test_ranks_share_the_timing_and_a_restart_keeps_their_choices(train, tmp_path):
    train(rig(times=1, report=tmp_path / "first"), "run", steps=1, ranks=2)
    timed = [p for p in problems(tmp_path / "run") if p["by"] == "timing"]
    for problem in timed:
        seconds = {c["name"]: c["seconds"] for c in problem["candidates"]}
        first = problem["candidates"][0]
        near_tie = problem["chosen"] == first["name"] and 0.969 * first["seconds"] < min(
            seconds.values()
        )
        assert near_tie or seconds[problem["chosen"]] == min(seconds.values())
    assert any(p["chosen"] != p["candidates"][0]["name"] for p in timed)

    def variants_run(report, rank):
        return {key for key in counts(tmp_path / report, rank) if key.startswith("variant")}

    shares = [counts(tmp_path / "first", rank)["timed_trials"] for rank in (0, 1)]
    assert min(shares) > 0
    assert sum(shares) == sum(len(p["candidates"]) for p in timed)
    assert variants_run("first", 0) == variants_run("first", 1) != set()

    # Now other engines are faster, and there is no cache.
    expected = choices(tmp_path / "run")
    (tmp_path / "run/tuning.json").unlink()
    train(rig(times=2, report=tmp_path / "second"), "run", ranks=2, cache="empty")
    assert choices(tmp_path / "run") == expected
    assert {p["by"] for p in by_cudnn(tmp_path / "run")} == {"checkpoint"}
    assert variants_run("second", 0) == variants_run("second", 1) <= variants_run("first", 0)
    assert counts(tmp_path / "second")["timed_trials"] == 0


@pytest.mark.slow
def test_a_continued_run_repeats_every_bit_although_other_engines_have_become_faster(
    train, tmp_path
):
    """In TF32 an engine with tensor cores rounds otherwise than one without."""
    tf32 = "--precision=tf32"
    train(rig(times=1), "whole", tf32)
    train(rig(times=1), "parts", tf32, steps=1)
    train(rig(times=2), "parts", tf32, cache="empty")
    train(rig(times=2), "other", tf32, cache="empty")
    whole, parts, other = (
        {name: tensor.tobytes() for name, tensor in tensors(tmp_path / run).items()}
        for run in ("whole", "parts", "other")
    )
    assert parts == whole != other


def test_times_are_cached_by_card_and_engines_can_be_banned(train, tmp_path):
    dry = {"dry": 1, "report": tmp_path / "counts"}
    train(rig(times=1, **dry), "first", steps=1)
    train(rig(times=2, **dry), "second", steps=1)
    assert choices(tmp_path / "second") == choices(tmp_path / "first")
    assert counts(tmp_path / "counts")["timed_trials"] == 0 < counts(tmp_path / "counts")["trials"]

    assert "chosen anew" in train(rig(card="a100", **dry), "second").stdout
    assert counts(tmp_path / "counts")["timed_trials"] > 0

    problem = by_cudnn(tmp_path / "first")[0]
    op, number = problem["problem"].split()[0], problem["candidates"][0]["name"].split()[1]
    train(rig(**dry), "banned", "--nobench", env={"GANGLION_BAN_ENGINES": f"{op}:{number}"})
    assert choices(tmp_path / "banned")[problem["id"]].split()[1] != number


@pytest.mark.slow
def test_doctor_checks_a_plan_and_reports_no_names(tmp_path):
    (tmp_path / "file").touch()
    report = tmp_path / "report.json"
    flags = *TINY, "--resolution=8", f"--report={report}", f"--outdir={tmp_path}/file/my runs"
    result = rig(fault="engine-wrong")("doctor", *flags, status=1)
    assert "pass  kernels" in result.stdout

    text = report.read_text()
    for private in tmp_path.name, "my runs", f" {socket.gethostname()}", f"/{getpass.getuser()}":
        assert private not in text
    found = json.loads(text)
    verdicts = {row["check"]: row["verdict"] for row in found["checks"]}
    assert (verdicts["files"], verdicts["steps"], found["finished"]) == ("FAIL", "pass", True)
    candidates = [c for p in found["tuning"]["problems"] for c in p["candidates"]]
    assert {c["verdict"] for c in candidates} == {"passed", "wrong"}
    assert any("seconds" in c for c in candidates)


def test_a_report_replaces_only_a_report(ganglion, tmp_path):
    report = tmp_path / "report.json"
    flags = "--device=cpu", f"--outdir={tmp_path}", f"--report={report}"
    report.write_text("notes")
    ganglion.refuses("doctor", *flags, saying="--force")
    ganglion("doctor", *flags, "--force")
    ganglion("doctor", *flags, *TINY, "--resolution=8")
    assert json.loads(report.read_text())["plan"]["fits"]
