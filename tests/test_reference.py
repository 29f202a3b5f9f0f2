"""The mathematics is the originals', however the batch is split."""

import re
import shlex
import subprocess
import sys

import pytest

from harness import environment

CASES = [
    "stylegan2",
    "stylegan2-cond",
    "stylegan3-t",
    "stylegan3-r",
    "ada",
    "ada-gray",
    "pix2pix",
    "pix2pix-resnet",
    "cyclegan",
    "lightweight",
    "lightweight-512",
    "alexnet-bn",
    "vgg-a",
]


def checker(shared, *args):
    command = [sys.executable, shared / "reference/cases.py", *args]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)


def case_path(shared, case):
    return shared / f"reference/cases/{case}.safetensors"


def check(shared, replay, case, *flags, ranks=None):
    command = replay.command("{in}", "{out}", "--device=cpu", "--threads=1", *flags, ranks=ranks)
    result = checker(shared, "check", shlex.join(command), case_path(shared, case))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("ranks", [None, 2, 3, 5])
def test_a_case_passes_on_any_number_of_ranks(shared, replay, case, ranks):
    check(shared, replay, case, ranks=ranks)


@pytest.mark.parametrize("case", CASES)
def test_a_case_passes_one_sample_at_a_time(shared, replay, case):
    check(shared, replay, case, "--batch-gpu=1", "--threads=2")


@pytest.mark.parametrize("case", CASES)
def test_a_case_passes_at_the_smallest_budget(shared, replay, case, tmp_path):
    inputs = tmp_path / "in.safetensors"
    assert checker(shared, "expand", case_path(shared, case), inputs).returncode == 0
    flags = ["--device=cpu", "--threads=1", "--memory=1K"]
    refusal = replay.refuses(inputs, tmp_path / "out", *flags, saying="smallest budget")
    check(shared, replay, case, re.search(r"--memory=\d+[KM]", refusal.stderr)[0])
