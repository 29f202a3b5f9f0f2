"""The installed program, away from the checkout, and the pages that are made from its tables."""

import re
import shutil

import pytest

from harness import BUILD, ROOT, Program
from tiny_models import STYLEGAN


def test_the_moved_program_trains(prefix, tiny_data, tmp_path):
    flags = "--cfg=stylegan2", *STYLEGAN.split(), f"--data={tiny_data}", "--kimg=0.008"
    Program(prefix / "bin/ganglion")("train", *flags, "--outdir=run", cwd=tmp_path, ranks=2)
    assert "<title>" in (tmp_path / "run/report.html").read_text()
    assert list((prefix / "share/ganglion/jobs").iterdir())


def test_the_moved_program_finds_its_cuda_module(prefix, tiny_data):
    if not (BUILD / "libganglion-cuda.so").exists():
        pytest.skip("this build has no CUDA backend")
    words = "eval", f"--data={tiny_data}", f"--images={tiny_data}", "--device=cuda"
    said = Program(prefix / "bin/ganglion")(
        *words, status=1, env={"CUDA_VISIBLE_DEVICES": ""}
    ).stderr
    assert "CUDA backend" not in said, "it should have got as far as looking for a GPU"


def test_the_version_lists_the_libraries(ganglion):
    text = ganglion("--version", ranks=2).stdout
    for name in ("ganglion", "Open MPI", "HDF5", "oneDNN", "libpng"):
        assert len(re.findall(rf"{name} +\d+\.\d+", text)) == 1


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_the_man_page_sets_without_complaint(prefix):
    page = Program("groff")(
        "-man", "-Tascii", "-P-cbou", "-wall", prefix / "share/man/man1/ganglion.1"
    )
    assert page.stderr == ""
    assert "--metric-weights=FILE" in page.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ganglion tra", "train translate"),
        ("ganglion generate --noise", "--noise-mode="),
        ("ganglion train --cfg=stylegan3", "stylegan3-t stylegan3-r"),
        ("ganglion train --cfg=pix2pix --ng", "--ngf="),
        ("ganglion train --data=", ""),
    ],
)
def test_bash_completes_commands_flags_and_choices(prefix, line, expected):
    script = """source "$1/share/bash-completion/completions/ganglion"
        COMP_LINE=$2 COMP_POINT=${#2} _ganglion "$1/bin/ganglion"; echo "${COMPREPLY[@]}" """
    assert Program("bash")("-c", script, "bash", prefix, line).stdout.strip() == expected


def test_the_page_of_flags_is_current(ganglion):
    cure = "run: build/ganglion manual --format=markdown > docs/flags.md"
    current = ganglion("manual", "--format=markdown").stdout == (ROOT / "docs/flags.md").read_text()
    assert current, cure
