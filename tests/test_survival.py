"""On one machine: signals, time limits, kills, full disks, damage and wrong launches."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest

from harness import finish, write_pictures
from runs import BATCH, TICK, tensors, until

KILLS = int(os.environ.get("GANGLION_KILLS", "10"))
OFTEN = "--checkpoint-minutes=0.0005"


def test_a_signal_to_any_rank_saves_and_stops_all(run):
    for number, rank in (signal.SIGUSR1, 0), (signal.SIGTERM, 1), (signal.SIGINT, 1):
        process = run.start(ranks=2)
        reached, pid = run.ticks()[-1], run.ranks()[rank]
        os.kill(pid, number)
        os.kill(pid, number)  # as Slurm does
        result = finish(process)
        assert result.returncode == 75, result.stderr
        assert (result.stdout + result.stderr).count(number.name) == 1
        assert run.saved() >= reached
    run.finish_undisturbed(ranks=2)


def test_scoring_gives_way_to_a_stop(run, make_data):
    run.data = make_data()
    flags = "--tick=0.001", "--snap=1", "--metrics=swd", "--time-limit=0.001"
    result = run.train(TICK, *flags, ranks=2, status=75)
    assert result.stdout.count("Scoring was cut short") == 1
    assert run.saved() == BATCH


@pytest.mark.parametrize("source", ["flag", "SLURM_JOB_END_TIME", "squeue"])
def test_the_time_limit_saves_and_stops(run, tmp_path, source):
    flags, env = [], {"SLURM_JOB_ID": "12"}
    if source == "flag":
        flags, env = ["--time-limit=0:00:01"], {}
    elif source == "squeue":
        (tmp_path / "squeue").write_text("#!/bin/sh\necho 0:01\n")
        (tmp_path / "squeue").chmod(0o755)
        env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    else:
        env[source] = str(int(time.time()) + 1)
    result = run.ganglion(*run.words(*flags), env=env, status=75)
    assert "time limit" in result.stdout + result.stderr
    assert run.saved() > 0


def test_after_any_kill_the_run_continues_to_the_same_bits(run, tmp_path):
    chance = random.Random(6)
    litter = {"TMPDIR": str(tmp_path), "OMPI_MCA_btl_vader_backing_directory": str(tmp_path)}
    torn = 0
    for kill in range(KILLS):
        if kill % 5 == 4:  # while starting
            process = run.ganglion.start(*run.words(OFTEN), ranks=2, env=litter)
            time.sleep(chance.uniform(0.2, 0.6))
            assert process.poll() is None, process.communicate()
        else:
            process = run.start(OFTEN, ranks=2, env=litter)
            time.sleep(chance.uniform(0, 0.1))
        if kill % 5 < 2:
            until(lambda: list(run.folder.glob("checkpoint-*.partial")), "a checkpoint", 0.0005)
        run.kill(process)
        torn += any(run.folder.glob("checkpoint-*.partial"))
    print(f"{torn} of {KILLS} kills came during a checkpoint")
    assert torn > 0
    assert "damaged" not in run.text("log.txt")
    run.finish_undisturbed(ranks=2)


def truncate(data):
    return data[: len(data) // 2]


def change_a_weight(data, path):
    with h5py.File(path) as file:
        at = file["D.b4.fc.weight"].id.get_offset() + 9
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("damage", ["cut short", "D.b4.fc.weight does not match"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(run, damage, ranks):
    run.train(3 * TICK, "--snap=1", ranks=ranks)
    newest = run.checkpoints()[-1]
    data = newest.read_bytes()
    newest.write_bytes(truncate(data) if damage == "cut short" else change_a_weight(data, newest))

    result = run.train(4 * TICK, ranks=ranks)
    assert result.stderr.count(newest.name) == 1
    assert damage in result.stderr
    assert newest not in run.checkpoints()
    run.expect_undisturbed(ranks=ranks)


def test_a_run_without_a_sound_checkpoint_is_not_started_over(run):
    run.train(TICK)
    for path in run.checkpoints():
        path.write_bytes(b"")
    run.ganglion.refuses(*run.words(), saying="no earlier checkpoint", ranks=2)
    assert run.ticks()[-1] == TICK


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "none", disk]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("needs root, to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with open(disk / "filler", "ab", buffering=0) as filler, contextlib.suppress(OSError):
        while True:
            filler.write(bytes(4096))


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_full_disk_costs_only_the_steps_since_the_last_checkpoint(run, small_disk, ranks):
    run.folder = small_disk / "run"
    process = run.start("--snap=2", OFTEN, "--keep=1", ranks=ranks)

    def is_warned():  # pruning frees some space, so keep filling
        fill(small_disk)
        assert process.poll() is None, process.communicate()
        return "earlier checkpoints are kept" in process.stderr.readline()

    until(run.saved, "a checkpoint")
    for _ in range(20):  # the disk then fills in the middle of some checkpoints, too
        until(is_warned, "a warning")
        before = run.saved()
        (small_disk / "filler").unlink()
        until(lambda before=before: run.saved() > before or process.poll(), "another attempt")
    assert process.poll() is None, process.communicate()
    run.kill(process)

    process = run.start("--checkpoint-minutes=30", ranks=ranks)
    before = run.saved()
    fill(small_disk)
    os.kill(run.ranks()[0], signal.SIGUSR1)
    result = finish(process)
    assert result.returncode == 1
    assert result.stderr.count("the last checkpoint could not be saved") == 1
    assert run.saved() == before

    (small_disk / "filler").unlink()
    run.finish_undisturbed(ranks=ranks)


@pytest.mark.parametrize("images", [TICK, 2 * TICK])
def test_a_start_points_latest_at_the_newest_checkpoint(run, images):
    run.train(TICK)
    (run.folder / "latest.h5").unlink()
    run.train(images)
    assert (run.folder / "latest.h5").resolve() == run.checkpoints()[-1]


def test_steps_that_stay_not_finite_end_the_run_and_name_the_loss(ganglion, tmp_path):
    for domain in "AB":
        write_pictures(tmp_path / "pictures" / domain, 4, (8, 8), 3, 0, 0)
    words = ["train", "--cfg=cyclegan", f"--data={tmp_path / 'pictures'}", "--resolution=8"]
    words += [f"--outdir={tmp_path / 'run'}", "--netG=resnet_6blocks", "--netD=pixel"]
    words += ["--ngf=2", "--ndf=2", "--norm=none", "--lr=1e9", OFTEN]
    result = ganglion.refuses(*words, saying="times in a row", status=1, ranks=2)
    assert "loss_g_main" in result.stderr
    for path in (tmp_path / "run").glob("checkpoint-*"):
        assert all(np.isfinite(np.frombuffer(x, "f4")).all() for x in tensors(path).values())


def test_a_second_trainer_is_refused(run):
    process = run.start()
    os.kill(process.pid, signal.SIGSTOP)  # an owner that is merely frozen keeps the folder
    run.ganglion.refuses(*run.words(), saying=f"another trainer (process {process.pid} ", ranks=2)
    run.kill(process)


def test_changed_data_and_contradicting_flags_are_refused_by_name(run, make_data, tmp_path):
    run.train(TICK)
    other = make_data(size=(8, 8), seed=1)
    run.ganglion.refuses(*run.words(f"--data={other}"), saying="--data", ranks=2)
    run.ganglion.refuses(*run.words("--cmax=8"), saying="--cmax=8 contradicts", status=2)
    assert run.saved() == TICK
    run.train(2 * TICK, f"--data={shutil.copy(run.data, tmp_path / 'moved.h5')}", ranks=3)


def test_a_wrong_launch_is_given_the_right_command(run):
    task = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    run.ganglion.refuses(*run.words(), env=task, saying="srun --mpi=pmix -n 4", status=2)
    assert run.ganglion(*run.words(), env={**task, "SLURM_PROCID": "3"}, status=2).stderr == ""
    run.ganglion.refuses(*run.words("--gpus=8"), ranks=2, saying="-n 8", status=2)
    assert not run.folder.exists()


def test_a_rank_pinned_to_one_core_is_pointed_out(run):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("needs two cores")
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert "mpirun --bind-to none -n 1" in run.train(TICK, ranks=1).stderr
    finally:
        os.sched_setaffinity(0, cores)


def test_the_watchdog_names_a_rank_that_hangs_on_a_file(run):
    process = run.start("--watchdog=3", ranks=2)
    os.mkfifo(run.folder / "pipe")
    os.replace(run.folder / "pipe", run.folder / "stats.jsonl")
    result = finish(process)
    assert result.returncode == 1
    assert "rank 0 on" in result.stderr
    assert "is missing: it has not finished its own work in the end of a step" in result.stderr


def test_suspending_the_whole_job_is_no_stall(run):
    process = run.start("--watchdog=2", ranks=2)
    for number in signal.SIGSTOP, signal.SIGCONT:
        for pid in run.ranks().values():
            os.kill(pid, number)
        time.sleep(3 if number == signal.SIGSTOP else 0.3)
    process.send_signal(signal.SIGUSR1)
    assert finish(process).returncode == 75
