"""Starts the built programs on the rig of tests/rig, which stands in for GPUs."""

import json
from collections import Counter

import pytest

from harness import BUILD, ROOT, Program

RIG_BUILD = BUILD / "tests/rig"
needs_rig = pytest.mark.skipif(
    not (RIG_BUILD / "libganglion-rig.so").exists(), reason="built without the CUDA backend"
)

FAST = RIG_BUILD / "libganglion-rig-fast.so"  # ASan and UBSan watch only its generated kernels


class OnRig(Program):
    """Keywords are the RIG_ settings that tests/cuda-on-host lists, in lower case."""

    def __init__(self, name, **settings):
        super().__init__(BUILD / name)
        self.settings = [f"RIG_{key.upper()}={value}" for key, value in settings.items()]

    def command(self, *args, ranks=None):
        start = ["env", f"GANGLION_BUILD={BUILD}", *self.settings, str(ROOT / "tests/cuda-on-host")]
        return [*start, *super().command(*args, "--device=cuda", ranks=ranks)]


def counts(report, rank=0):
    """What a rank wrote for RIG_REPORT=report. Whatever never happened counts as 0."""
    return Counter(json.loads(report.with_name(f"{report.name}.{rank}").read_text()))
