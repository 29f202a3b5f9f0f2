"""Budgets for the hot kernels, held to counts from their machine code (tests/bench/counts)."""

import importlib.metadata
import json
import os
import subprocess

import pytest

from harness import BUILD
from rig_harness import OnRig, needs_rig
from rig_harness import counts as rig_counts

COUNTER = BUILD / "bench_counts"
pytestmark = pytest.mark.skipif(not COUNTER.exists(), reason="built without the CUDA backend")


@pytest.fixture(scope="module")
def counts():
    tools = [
        str(file.locate().parent)
        for name in ("cuobjdump", "nvdisasm")
        for file in importlib.metadata.files(f"nvidia-cuda-{name}")
        if file.name == name
    ]
    path = os.pathsep.join([*tools, os.environ["PATH"]])
    text = subprocess.check_output([COUNTER], env={**os.environ, "PATH": path}, text=True)
    return [json.loads(line) for line in text.splitlines()]


def cases(counts, prefix):
    found = [case for case in counts if case["name"].startswith(prefix)]
    assert found
    return found


# The least is the arithmetic alone, so that a count which misses work fails too.
@pytest.mark.parametrize(
    ("prefix", "least", "budget"),
    [
        ("filtered", 10, 60),
        ("fir", 3, 24),
        ("fused fir", 8, 40),
        ("warp", 72, 400),
        ("unwarp", 72, 800),
        ("diagonal warp", 72, 420),
        ("diagonal unwarp", 72, 850),
        ("blur of", 122, 200),
        ("blur faded", 2, 60),
    ],
)
def test_instructions_an_element_keep_to_their_budget(counts, prefix, least, budget):
    for case in cases(counts, prefix):
        assert least <= case["instructions"] <= budget, case


def test_the_filtered_lrelu_is_on_tensor_cores_and_spares_them(counts):
    for case in cases(counts, "filtered"):
        assert 0.25 <= case["products"] <= 0.55, case
        assert case["conflicts"] == 0, case


@pytest.mark.parametrize(("prefix", "operands"), [("fir blur", 4), ("filtered up 2 signs", 5)])
def test_halos_add_under_half_to_the_bytes_of_the_operands(counts, prefix, operands):
    for case in cases(counts, prefix):
        assert operands <= case["sector_bytes"] <= 1.5 * operands, case


@needs_rig
@pytest.mark.parametrize("row", ["filtered exact", "filtered exact up 4"])
def test_the_rows_that_check_tensor_cores_do_reach_them(row, tmp_path):
    OnRig("unit/test_ops", report=tmp_path / "counts")("--precision=fp16", f"--only={row}")
    assert rig_counts(tmp_path / "counts")["tensor_core_products"] > 0
