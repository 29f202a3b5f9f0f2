"""Starts the built programs as a user would, alone or under mpirun."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GANGLION_BUILD", ROOT / "build")).resolve()
REFERENCE = ROOT / "tests/reference"
TIMEOUT = float(os.environ.get("GANGLION_TEST_TIMEOUT", "300"))

# Several ranks share few cores, perhaps as root, and keep to the loopback interface.
TEST_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "passive",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^openib,ofi,uct",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def environment(extra=None):
    return {**os.environ, **TEST_ENVIRONMENT, **(extra or {})}


def mpirun(ranks):
    return ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]


def finish(process, timeout=TIMEOUT):
    """Waits for a process from Program.start. One that hangs is ended, and fails the test."""
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()  # mpirun takes its ranks with it
        try:
            stdout, stderr = process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            stdout, stderr = "", ""
        raise AssertionError(f"{process.args} took over {timeout} s\n{stdout}{stderr}") from None
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Program:
    """Arguments may be paths or numbers. `ranks=N` means mpirun; without it there is none."""

    def __init__(self, path):
        self.path = Path(path)

    def command(self, *args, ranks=None):
        return [*(mpirun(ranks) if ranks else []), str(self.path), *map(str, args)]

    def start(self, *args, ranks=None, env=None, cwd=None):
        """The running process, for tests that signal it. Pass it to `finish`."""
        return subprocess.Popen(
            self.command(*args, ranks=ranks),
            env=environment(env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )

    def __call__(self, *args, status=0, timeout=TIMEOUT, **how):
        """Runs to the end and checks the exit status, unless `status` is None."""
        result = finish(self.start(*args, **how), timeout)
        assert status in (None, result.returncode), (
            f"{' '.join(result.args)} exited {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result

    def json(self, *args, **how):
        return json.loads(self(*args, **how).stdout)

    def refuses(self, *args, saying, status=None, **how):
        """Checks for an orderly failure with one message, which has the words `saying`."""
        result = self(*args, status=status, **how)
        assert result.returncode in (1, 2), f"exited {result.returncode}\n{result.stderr}"
        lines = result.stderr.splitlines()
        messages = [x for x in lines if x.startswith("ganglion: ") and "warning" not in x[:20]]
        assert len(messages) == 1, result.stderr
        assert saying in result.stderr, result.stderr
        return result


def write_pictures(folder, count, size, channels, classes, seed):
    """Soft blobs on plain grounds, `size` being (width, height); a subfolder per class."""
    random = np.random.default_rng(seed)
    y, x = np.meshgrid(np.linspace(0, 1, size[1]), np.linspace(0, 1, size[0]), indexing="ij")
    for index in range(count):
        cx, cy = random.uniform(0.2, 0.8, 2)
        blob = np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / random.uniform(0.02, 0.1))[..., None]
        ground, ink = random.uniform(0, 90, channels), random.uniform(140, 255, channels)
        pixels = (ground + (ink - ground) * blob).astype(np.uint8)
        path = folder / (f"class{index % classes}" if classes else "") / f"{index:04d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(path)


def browse(page, tmp_path):
    """The page as headless Chromium has it once it has loaded."""
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    flags = "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"
    return Program("chromium")(*flags, *offline, "--dump-dom", page.as_uri()).stdout
