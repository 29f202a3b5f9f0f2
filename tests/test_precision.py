"""A CPU rounds as a GPU would where --precision asks for it."""

import pytest

from harness import BUILD, Program


@pytest.mark.parametrize("precision", ["tf32", "fp16", "bf16"])
def test_rounded_ops_stay_within_their_precision(precision):
    result = Program(BUILD / "unit/test_ops")("--threads=1", f"--precision={precision}")
    assert "rounds as a GPU would" in result.stdout + result.stderr
