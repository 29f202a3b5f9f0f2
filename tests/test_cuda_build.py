"""CMake takes the CUDA libraries that the user names."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from rig_harness import needs_rig


def cached(build, name):
    return Path(re.search(rf"^{name}:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M)[1])


@needs_rig
@pytest.mark.slow
def test_a_named_wheel_wins_and_a_wrong_name_stops_cmake(tmp_path):
    wheel, build = tmp_path / "nvidia/cudnn", tmp_path / "build"
    (wheel / "include").mkdir(parents=True)
    (wheel / "lib").mkdir()
    for header in cached(BUILD, "CUDNN_INCLUDE_DIR").glob("cudnn*.h"):
        (wheel / "include" / header.name).symlink_to(header)
    (wheel / "lib/libcudnn.so.9").symlink_to(cached(BUILD, "CUDNN_LIBRARY"))

    def configure(*flags):
        words = ["cmake", "-S", ROOT, "-B", build, *flags]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    result = configure(f"-DCUDNN_ROOT={wheel}")
    assert f"{wheel}/lib/libcudnn.so.9" in result.stdout, result.stderr
    [link] = build.glob("cuda/include-*/cudnn.h")
    assert link.readlink() == wheel / "include/cudnn.h"

    for name in "NCCL_ROOT", "CUDAToolkit_ROOT":
        result = configure(f"-D{name}={wheel}")
        assert result.returncode != 0
        assert f"{name} is" in result.stderr
