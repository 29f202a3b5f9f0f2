"""tests/gpu.sh, which must work at the first try when a card is at hand."""

import json
import re
import sys

import pytest
from PIL import Image

from harness import BUILD, ROOT, Program
from rig_harness import needs_rig

script = Program(ROOT / "tests/gpu.sh")


def verdicts(path):
    return re.findall(r"^(\w+) +(.{36}) (.*)", path.read_text().split("===== verdicts")[1], re.M)


@pytest.mark.slow
@needs_rig
def test_a_rehearsal_skips_only_what_needs_a_card(tmp_path):
    words = "--rehearse", f"--from={BUILD}", f"--python={sys.executable}", "--ranks=1"
    script(*words, cwd=tmp_path, timeout=1800)
    found = verdicts(tmp_path / "gpu-results.txt")
    assert found[1][0] == "pass"
    assert all(verdict == "pass" or why.startswith("needs a card") for verdict, _, why in found)
    for name in "doctor", "tuning":
        assert json.loads((tmp_path / f"gpu-results-{name}.json").read_text())
    Image.open(tmp_path / "gpu-results-sheet.png").verify()


def test_it_goes_on_after_a_failure_and_writes_as_it_goes(tmp_path):
    (tmp_path / "ganglion").write_text("#!/bin/sh\ngrep -c ===== gpu-results.txt >seen\nexit 3\n")
    (tmp_path / "ganglion").chmod(0o755)
    script("--from=.", "--only=doctor", "--ranks=1", cwd=tmp_path, status=1)
    found = verdicts(tmp_path / "gpu-results.txt")
    assert [(verdict, why) for verdict, _, why in found] == [("FAIL", "status 3")] * 2
    assert (tmp_path / "seen").read_text() == "2\n"


@pytest.mark.parametrize(
    ("word", "saying"),
    [("--only=sped", "no stage 'sped'"), ("--stylegan3=.", "no train.py"), ("--data=x", "a file")],
)
def test_a_mistake_is_named_before_any_time_is_spent(word, saying, tmp_path):
    assert saying in script(f"--from={BUILD}", word, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
