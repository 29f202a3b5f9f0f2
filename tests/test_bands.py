"""Ranks that share each picture by rows get the results of a rank that has it alone."""

import pytest

from harness import BUILD, Program
from reference_harness import CASES, expect_case

ON_CPU = "--device=cpu", "--threads=1"
slow = pytest.mark.slow


@pytest.mark.parametrize("ranks", [3, pytest.param(4, marks=slow)])
def test_no_bands_change_a_random_graph(ranks):
    assert (
        "exchanged halos" in Program(BUILD / "unit/test_compile")("--threads=1", ranks=ranks).stdout
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("bands", "ranks"), [(3, 3), pytest.param(2, 4, marks=slow)])
def test_a_case_passes_in_bands(replay, case, bands, ranks, tmp_path):
    expect_case(replay, case, tmp_path, *ON_CPU, f"--bands={bands}", ranks=ranks)
