"""A tiny training run for the tests that disturb one: watching it, and comparing its end."""

import contextlib
import fcntl
import json
import os
import signal
import time
from pathlib import Path

import h5py

from harness import TIMEOUT

BATCH = 4
TICK = 8 * BATCH
TINY = [
    *("--cfg=stylegan2", "--cbase=32", "--cmax=4", "--z-dim=8", "--w-dim=8", "--map-depth=1"),
    *(f"--batch={BATCH}", "--mbstd-group=2", "--aug=noaug", "--metrics=none", "--device=cpu"),
    *("--threads=1", f"--tick={TICK / 1000}", "--snap=100000"),
]


def until(condition, what, pause=0.01):
    """Waits for the condition to give something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT / 3
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


def tensors(path):
    found = {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset) and name != "run.json":
            found[name] = item[()].tobytes()

    with h5py.File(path) as file:
        file.visititems(collect)
    return found


class Run:
    """Unless it is given a length in images, it never ends by itself."""

    def __init__(self, ganglion, data, folder):
        self.ganglion, self.data, self.folder = ganglion, data, Path(folder)

    def flags(self, images=10**8):
        return [*TINY, f"--data={self.data}", f"--kimg={(images - 0.5) / 1000}"]

    def words(self, *flags, images=10**8):
        return ["train", f"--outdir={self.folder}", *self.flags(images), *flags]

    def train(self, images, *flags, **how):
        return self.ganglion(*self.words(*flags, images=images), **how)

    def start(self, *flags, **how):
        """Returns the process once it is training."""
        return self.await_training(self.ganglion.start(*self.words(*flags), **how))

    def await_training(self, process=None):
        """Waits until a start that was made just now has got further than those before it."""
        before = max([TICK, *self.ticks()])
        if process:  # nobody reads its ticks meanwhile
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)

        def further():
            assert process is None or process.poll() is None, process.communicate()
            return max(self.ticks(), default=0) > before

        until(further, "a tick")
        return process

    def text(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def ticks(self):
        return [json.loads(line)["images"] for line in self.text("stats.jsonl").split("\n")[:-1]]

    def checkpoints(self):
        return sorted(self.folder.glob("checkpoint-*.h5"))

    def saved(self):
        """The images seen at the newest checkpoint."""
        return max((int(path.stem.split("-")[1]) for path in self.checkpoints()), default=0)

    def ranks(self):
        """The process ids of the ranks that work in this run's folder, by rank."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (process / "cmdline").read_text(errors="replace").split("\0")
                if words[0] == str(self.ganglion.path) and f"--outdir={self.folder}" in words:
                    rank = (process / "environ").read_bytes().partition(b"\0PMIX_RANK=")[2]
                    found[int(rank.split(b"\0")[0] or 0)] = int(process.name)
        return found

    def kill(self, process):
        """kill -9 of the launcher and every rank."""
        for pid in {*self.ranks().values(), process.pid}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.communicate()

    def expect_undisturbed(self, **how):
        """Checks that the finished run is what one start of the same length gives."""
        straight = Run(self.ganglion, self.data, f"{self.folder}-straight")
        straight.train(self.saved(), **how)
        assert tensors(self.folder / "latest.h5") == tensors(straight.folder / "latest.h5")
        assert self.ticks() == sorted(set(self.ticks()))
        assert self.text("stats.jsonl").endswith("}\n")
        assert not list(self.folder.glob("*.partial"))

    def finish_undisturbed(self, *flags, **how):
        self.train(self.saved() + TICK, *flags, **how)
        self.expect_undisturbed(**how)
