"""Runs the cmocka program of each tests/unit/test_*.c."""

import pytest

from harness import BUILD, ROOT, Program

PROGRAMS = sorted(source.stem for source in (ROOT / "tests/unit").glob("test_*.c"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_unit_program_passes(name, tmp_path):
    Program(BUILD / "unit" / name)(cwd=tmp_path)
