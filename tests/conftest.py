"""What the tests share: the built programs, the shared/ folder and a tiny data set.

def test_something(ganglion, tiny_data, tmp_path):
    ganglion("inspect", tiny_data, ranks=2)                # must exit 0
    assert ganglion.json("inspect", tiny_data, "--json")   # the parsed standard output
    ganglion.refuses("inspect", tmp_path, saying="folder") # one message, on any rank count
"""

import functools
import itertools
import os
import signal
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Program, write_pictures
from runs import Run
from tiny_models import MODELS, edited


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker("shared")
    if config.getoption("--slow"):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
    items[:] = [item for item in items if not item.get_closest_marker("slow")]


def forbid_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (under --no-skips)"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return forbid_skip((yield), collector.config)


@pytest.fixture(scope="session")
def ganglion():
    return Program(BUILD / "ganglion")


@pytest.fixture(scope="session")
def replay():
    return Program(BUILD / "replay")


@pytest.fixture(scope="session")
def shared():
    """The folder of public pictures, which is no part of the project."""
    folder = Path(os.environ.get("GANGLION_SHARED", ROOT.parent / "shared"))
    if not (folder / "images").is_dir():
        pytest.skip("needs public pictures, in ../shared/images or $GANGLION_SHARED/images")
    return folder.resolve()


@pytest.fixture(scope="session")
def make_data(ganglion, tmp_path_factory):
    """Packs synthetic pictures: make_data(count=24, size=(16, 16), channels=3, classes=0)."""
    packed = {}

    def make(count=24, size=(16, 16), channels=3, classes=0, seed=0):
        key = (count, size, channels, classes, seed)
        if key not in packed:
            folder = tmp_path_factory.mktemp("data")
            write_pictures(folder / "pictures", *key)
            labels = ["--labels=folders"] if classes else []
            ganglion("pack", folder / "pictures", folder / "data.h5", *labels)
            packed[key] = folder / "data.h5"
        return packed[key]

    return make


@pytest.fixture(scope="session")
def tiny_data(make_data):
    """24 colour pictures of 16x16 in 3 classes. Shared between tests: copy before changing."""
    return make_data(classes=3)


@pytest.fixture(scope="session")
def trained(ganglion, make_data, tmp_path_factory):
    """trained("pix2pix") gives a network of a few steps at most, and its data. Change neither."""

    @functools.cache
    def train(name):
        flags, size = MODELS[name]
        folder = tmp_path_factory.mktemp(name)
        if name in ("pix2pix", "cyclegan"):
            data = folder / "pairs.h5"
            for seed, side in enumerate("AB"):
                write_pictures(folder / "pictures" / side, 5, size, 3, 0, seed)
            ganglion("pack", folder / "pictures", data, "--layout=paired")
        else:
            data = make_data(12, size, classes=3)
        where = f"--data={data}", f"--outdir={folder / 'run'}"
        ganglion("train", "--kimg=0.008", "--metrics=none", "--threads=1", *flags.split(), *where)
        if not name.startswith("stylegan3"):
            return folder / "run", data
        # It starts all but grey, until its running magnitudes have settled.
        louder = edited(ganglion, folder / "run", r"L14.*magnitude_ema", 1e-3, folder)
        ganglion("import", louder, folder / "network.h5")
        return folder / "network.h5", data

    return train


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keeps the metrics' cache out of the user's home."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def run(ganglion, make_data, tmp_path):
    """A tiny training run that has not begun; see runs.py."""
    run = Run(ganglion, make_data(size=(8, 8)), tmp_path / "run")
    yield run
    for pid in run.ranks().values():  # only after a failure are there any
        os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Installed, and then moved."""
    folder = tmp_path_factory.mktemp("install")
    Program("cmake")("--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def generate(ganglion, trained, tmp_path):
    """Gives the folder of the results."""
    numbers = itertools.count()

    def run(*flags, model="stylegan2", **how):
        out = tmp_path / str(next(numbers))
        words = "generate", f"--network={trained(model)[0]}", f"--outdir={out}", *flags
        (ganglion.refuses if "saying" in how else ganglion)(*words, **how)
        return out

    return run
