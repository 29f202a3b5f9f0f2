"""Across nodes: real Slurm daemons, and two network namespaces with a link between them."""

import contextlib
import os
import shutil
import signal
import subprocess
import time

import pytest

from harness import ROOT, environment
from runs import TICK, until

WATCHDOG = 3


class Site:
    """Runs commands inside the namespaces that a script of tests/cluster/ has made."""

    def __init__(self, keeper, variables):
        self.variables = variables
        self.enter = ["nsenter", f"--target={keeper.pid}", "--net", "--mount", "--uts"]
        self.enter += [f"--pid=/proc/{keeper.pid}/ns/pid_for_children", f"--wd={ROOT}"]

    def start(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        command = [*self.enter, *map(str, words)]
        return subprocess.Popen(command, env=self.variables, text=True, **pipes)

    def __call__(self, *words):
        process = self.start(*words)
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == 0, f"{words}: {stdout}{stderr}"
        return stdout.strip()


@contextlib.contextmanager
def site(script, folder, *programs):
    for program in "ip", "nsenter", "unshare", *programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    probe = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "true"]
    if os.geteuid() or subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("needs root, to make namespaces")
    command = [ROOT / "tests/cluster" / script, folder, "sh", "-c", "env -0; echo END-OF-ENV; cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), text=True, **pipes) as keeper:
        listing = ""
        while not listing.endswith("END-OF-ENV\n"):
            line = keeper.stdout.readline()
            assert line, f"{script} failed"
            listing += line
        yield Site(keeper, dict(entry.split("=", 1) for entry in listing.split("\0")[:-1]))


@pytest.fixture(scope="module")
def slurm(tmp_path_factory, ganglion):
    with site("slurm.sh", tmp_path_factory.mktemp("slurm"), "slurmctld", "slurmd", "munged") as at:
        at.variables["GANGLION"] = str(ganglion.path)
        yield at


class Job:
    """A job script of jobs/ on two nodes."""

    def __init__(self, slurm, output, script, *words):
        self.slurm, self.output = slurm, output
        shape = ["--nodes=2", "--ntasks-per-node=1", "--gpus-per-node=1", "--cpus-per-task=2"]
        self.id = slurm("sbatch", "--parsable", f"--output={output}", *shape, script, *words)

    def shows(self, *fields):
        return all(field in self.slurm("scontrol", "show", "job", self.id) for field in fields)

    def await_state(self, *fields):
        def reached():
            assert not self.shows("JobState=FAILED"), self.output.read_text()
            return self.shows(*fields)

        until(reached, fields, pause=0.3)


@pytest.fixture
def length(slurm, run, tmp_path, monkeypatch):
    """A file with a --kimg flag, which each start reads. So a test can let its job finish."""
    path, program = tmp_path / "length", tmp_path / "ganglion"
    path.write_text("")
    program.write_text(f'#!/bin/sh\nexec {run.ganglion.path} "$@" $(cat {path})\n')
    program.chmod(0o755)
    monkeypatch.setitem(slurm.variables, "GANGLION", str(program))
    return path


def test_a_job_that_is_signalled_and_preempted_ends_with_the_same_bits(slurm, run, length):
    job = Job(slurm, length.with_name("output"), "jobs/train-srun.sh", run.folder, *run.flags())
    run.await_training()
    slurm("scancel", "--signal=USR1", job.id)
    job.await_state("JobState=PENDING", "Restarts=1")
    assert "SIGUSR1" in run.text("log.txt")

    run.await_training()
    urgent = ["--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null"]
    slurm("sbatch", *urgent, "--wrap=true")
    job.await_state("JobState=PENDING", "Restarts=2")
    assert "SIGTERM" in run.text("log.txt")

    end = run.saved() + TICK
    length.write_text(run.flags(end)[-1])
    job.await_state("JobState=COMPLETED")
    assert run.saved() == end
    assert "squeue did not tell" not in run.text("log.txt")
    run.expect_undisturbed(ranks=2)


def test_under_mpirun_too_a_signalled_job_saves_and_requeues(slurm, run, tmp_path):
    if "Open MPI) 4" not in slurm("mpirun", "--version"):
        pytest.skip("Open MPI 5's daemons do not start on two emulated nodes")
    job = Job(slurm, tmp_path / "output", "jobs/train-mpirun.sh", run.folder, *run.flags())
    run.await_training()
    slurm("scancel", "--batch", "--signal=USR1", job.id)
    job.await_state("JobState=PENDING", "Restarts=1")
    slurm("scancel", job.id)
    assert run.saved() >= run.ticks()[-1]


def test_a_job_that_cannot_start_is_not_requeued(slurm, run, tmp_path):
    job = Job(slurm, tmp_path / "output", "jobs/train-srun.sh", run.folder, "--cfg=stylegan2")
    until(lambda: job.shows("JobState=FAILED", "Restarts=0"), "the failure", pause=0.3)
    assert job.output.read_text().count("ganglion: ") == 1


def test_the_jobs_that_pack_and_check_an_allocation_complete(slurm, run, tmp_path):
    pictures, packed = run.data.with_name("pictures"), tmp_path / "packed.h5"
    for words in ("jobs/pack.sh", pictures, packed), ("jobs/doctor.sh", "--device=cpu"):
        Job(slurm, tmp_path / "output", *words).await_state("JobState=COMPLETED")
    assert packed.read_bytes() == run.data.read_bytes()


def test_a_killed_rank_a_stopped_rank_and_a_cut_link_each_end_every_rank(run, tmp_path):
    launch = ["mpirun", "--host", "10.77.0.1,10.77.0.2", "--bind-to", "none", run.ganglion.path]
    launch += run.words(f"--watchdog={WATCHDOG}", "--checkpoint-minutes=0.002")
    faults = [
        (lambda _: os.kill(run.ranks()[1], signal.SIGKILL), ""),
        (lambda _: os.kill(run.ranks()[1], signal.SIGSTOP), "rank 1 on nodeB is missing"),
        (lambda nodeA: nodeA("ip", "link", "set", "toB", "down"), "rank 1 on nodeB waits in"),
    ]
    for fault, message in faults:
        with site("two-nodes.sh", tmp_path) as nodeA:
            before, told = run.saved(), run.text("log.txt")
            launcher = run.await_training(nodeA.start(*launch))
            until(lambda: run.saved() > before, "a checkpoint")  # noqa: B023
            fault(nodeA)
            began = time.monotonic()
            until(lambda: not run.ranks(), "the ranks to end", pause=0.1)
            assert time.monotonic() - began < WATCHDOG + 10  # mpirun takes seconds over its kills
        launcher.communicate()  # across a cut link mpirun itself hangs, until its node goes
        assert launcher.returncode not in (0, 75)
        assert message in run.text("log.txt").removeprefix(told)
    run.finish_undisturbed(ranks=2)
