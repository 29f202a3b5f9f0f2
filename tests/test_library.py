"""ganglion.h, as installed: what it shows, and that it leaves its host alone."""

import os
import re
import shlex

from harness import ROOT, Program


def test_the_library_exports_the_names_of_its_header_alone(prefix):
    declared = set(re.findall(r"\b(ganglion_\w+)\(", (prefix / "include/ganglion.h").read_text()))
    symbols = Program("nm")("-D", "--defined-only", prefix / "lib/libganglion.so").stdout
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared


def test_a_host_under_mpirun_survives_every_failure_in_silence(prefix, trained, tmp_path):
    networks = [trained(model)[0] for model in ("stylegan2", "cyclegan", "vgg-a")]
    sound = (networks[0] / "latest.h5").read_bytes()
    middle = len(sound) // 2
    bad = {
        "cut.h5": sound[:middle],
        "holed.h5": sound[:middle] + bytes(4096) + sound[middle + 4096 :],
        "headless.h5": sound[:64] + bytes(32) + sound[96:],
        "text.h5": b"no network",
    }
    for name, contents in bad.items():
        (tmp_path / name).write_bytes(contents)

    query = Program("pkg-config")
    hdf5 = "hdf5-openmpi" if query("hdf5-openmpi", status=None).returncode == 0 else "hdf5"
    path = f"{prefix}/lib/pkgconfig:{os.environ.get('PKG_CONFIG_PATH', '')}"
    wanted = "--cflags", "--libs", "ganglion", hdf5, "ompi-c"
    flags = query(*wanted, env={"PKG_CONFIG_PATH": path}).stdout
    source = ROOT / "tests/library_host.c"
    Program("cc")("-fopenmp", source, "-o", tmp_path / "host", *shlex.split(flags))
    files = *bad, "missing.h5", trained("stylegan2")[1]
    result = Program(tmp_path / "host")(*networks, *files, ranks=2, cwd=tmp_path)
    assert result.stdout + result.stderr == ""
