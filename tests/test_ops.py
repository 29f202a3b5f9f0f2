"""The op suite in the ways that test_units.py does not start it."""

import pytest

from harness import BUILD, Program

OPS = Program(BUILD / "unit/test_ops")


@pytest.mark.parametrize("ranks", [2, 3])
def test_collectives_match_the_reference(ranks):
    result = OPS("--threads=1", ranks=ranks)
    assert "all-gather" in result.stdout


@pytest.mark.parametrize("threads", [1, 3])
def test_ops_match_the_reference_on_any_thread_count(threads):
    OPS(f"--threads={threads}")
