"""A job neither takes the CPU by accident nor hangs, whichever command it runs."""

import os
import re
import signal
import subprocess

import pytest

from harness import BUILD, Program, finish
from rig_harness import OnRig, counts, needs_rig
from runs import TINY, Run, until

MODEL = [flag for flag in TINY if flag != "--device=cpu"]
BENCH = ["bench", *MODEL, "--resolution=8"]
HIDDEN = {"CUDA_VISIBLE_DEVICES": ""}
GIVEN = {**HIDDEN, "SLURM_GPUS_ON_NODE": "4"}


def test_train_that_was_given_gpus_does_not_take_the_cpu(run):
    words = run.words("--device=auto", images=4)
    result = run.ganglion.refuses(*words, env=GIVEN, ranks=2, saying="SLURM_GPUS_ON_NODE=4")
    assert "--device=cpu" in result.stderr
    assert run.saved() == 0
    run.train(4, "--device=cpu", env=GIVEN)


def test_doctor_that_was_given_gpus_fails_without_them(ganglion, tmp_path):
    output = ganglion("doctor", env=GIVEN, cwd=tmp_path, status=1).stdout
    assert re.search(r"FAIL +device +this job was given GPUs", output)


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("SLURM_JOB_GPUS", "0,1", 1),
        ("SLURM_GPUS_ON_NODE", "0", 0),
        ("CUDA_VISIBLE_DEVICES", "99", 1),
        ("CUDA_VISIBLE_DEVICES", "GPU-00000000", 1),
        ("CUDA_VISIBLE_DEVICES", "-1", 0),
        ("CUDA_VISIBLE_DEVICES", "NoDevFiles", 0),
    ],
)
def test_what_counts_as_being_given_gpus(ganglion, name, value, status):
    ganglion(*BENCH, env={**HIDDEN, name: value}, status=status)


def test_a_module_of_another_build_is_refused(ganglion, tmp_path):
    module = tmp_path / "module.so"
    source = 'const char *gn_cuda[] = {"0.1.0"};'
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", module]
    subprocess.run(build, input=source, text=True, check=True)
    env = {"GANGLION_CUDA_MODULE": str(module)}
    ganglion.refuses(*BENCH, "--device=cuda", env=env, saying="is from another build")


def test_a_frozen_rank_ends_a_command_that_is_no_run(ganglion, tmp_path):
    flags = "--device=cpu", "--iterations=100000000", "--watchdog=2", f"--outdir={tmp_path}"
    process = ganglion.start(*BENCH, *flags, ranks=2)
    job = Run(ganglion, None, tmp_path)
    try:
        until(lambda: "Device:" in process.stdout.readline(), "the device")
        os.kill(job.ranks()[1], signal.SIGSTOP)
        result = finish(process)
    finally:
        for pid in job.ranks().values():
            os.kill(pid, signal.SIGKILL)
    assert result.returncode == 1
    assert re.search(r"rank 1 on \S+ is missing: it does not answer", result.stderr)
    assert "checkpoint" not in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_rank_with_more_to_do_is_waited_for(tmp_path):
    Program(BUILD / "unit/test_watchdog")(ranks=2, cwd=tmp_path)


@needs_rig
def test_a_start_of_nccl_that_hangs_ends_with_the_cures(tmp_path):
    program = OnRig("ganglion", dry=1, fault="nccl-start-stall")
    result = program("doctor", "--watchdog=3", ranks=2, cwd=tmp_path, status=1)
    assert "in NCCL's start" in result.stderr
    assert "NCCL_SOCKET_IFNAME" in result.stderr


@needs_rig
def test_the_budget_leaves_what_nccl_really_took(tmp_path):
    """The rig's NCCL takes a 128th of the card, at its first collective."""
    program = OnRig("ganglion", dry=1, memory_mib=4096, report=tmp_path / "counts")
    result = program(*BENCH, "--iterations=1", ranks=2)
    assert re.search(r"32(\.0)? MiB by NCCL", result.stdout)
    assert re.search(r"budget of (2\.97|3\.0) GiB", result.stdout)
    assert counts(tmp_path / "counts")["nvls_allowed"] == 0


def test_a_stylegan_without_the_clamp_stays_in_float32(ganglion):
    def plan(*flags):
        words = "plan", "--cfg=stylegan2", "--resolution=32", "--batch=4", "--cmax=32", "--json"
        return ganglion.json(*words, "--device=cuda", "--conv-clamp=none", *flags)

    assert plan() == plan("--precision=fp32") != plan("--precision=fp16")


def test_checkpoints_are_written_where_fallocate_gives_an_odd_error(run, tmp_path):
    source = "#include <errno.h>\nint fallocate(void) { errno = 524; return -1; }"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lustre.so"]
    subprocess.run(build, input=source, text=True, check=True)
    run.train(4, env={"LD_PRELOAD": str(tmp_path / "lustre.so")})
    assert run.saved() == 4
