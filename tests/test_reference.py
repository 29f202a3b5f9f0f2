"""The mathematics is the originals', however the batch is split."""

import re
import shlex
import sys

import pytest

from harness import REFERENCE, Program
from reference_harness import CASES, expect_case

ON_CPU = "--device=cpu", "--threads=1"


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("ranks", [None, 2, 3, pytest.param(5, marks=pytest.mark.slow)])
def test_a_case_passes_on_any_number_of_ranks(replay, case, ranks, tmp_path):
    expect_case(replay, case, tmp_path, *ON_CPU, ranks=ranks)


@pytest.mark.parametrize("case", CASES)
def test_a_case_passes_one_sample_at_a_time(replay, case, tmp_path):
    expect_case(replay, case, tmp_path, *ON_CPU, "--batch-gpu=1", "--threads=2")


@pytest.mark.parametrize("case", CASES)
def test_a_case_passes_at_the_smallest_budget(replay, case, tmp_path):
    files = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    CASES[case].expand(files[0])
    refusal = replay.refuses(*files, *ON_CPU, "--memory=1K", saying="smallest budget")
    expect_case(replay, case, tmp_path, *ON_CPU, re.search(r"--memory=\d+[KM]", refusal.stderr)[0])


@pytest.mark.parametrize(("flag", "status"), [("--p=0.8", 0), ("--p=0.7", 1)])
def test_the_checker_passes_a_case_only_with_its_own_flags(replay, flag, status):
    command = shlex.join(replay.command("{in}", "{out}", *ON_CPU, flag))
    words = REFERENCE / "cases.py", "check", command, REFERENCE / "cases/ada-gray.safetensors"
    assert f"{status} failed" in Program(sys.executable)(*words, status=status).stdout
