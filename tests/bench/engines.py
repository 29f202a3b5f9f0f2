"""Does a large convolution fall to a last-resort engine? engines.py [CFG...] [FLAGS]

cuDNN plans for a described H100 on the rig, at batches 1, 2, 4 ... 128. For each batch this
prints how many convolutions of over 0.1 GFLOP take a FALLBACK engine, and in brackets how many take
one without tensor cores, as cuDNN itself advises for depthwise layers and few pixels.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import GANGLION, ROOT, WORKLOADS


def lesser_plans(cfg, batch, flags):
    size = ["--resolution=1024"] * cfg.startswith(("stylegan2", "stylegan3"))
    words = [f"--cfg={cfg}", f"--batch={batch}", *size, *flags, "--iterations=1", "--nobench"]
    with tempfile.TemporaryDirectory() as folder:
        rig = {"RIG_DRY": "1", "RIG_TRIALS": "0", "RIG_REPORT": f"{folder}/counts"}
        command = [ROOT / "tests/cuda-on-host", GANGLION, "bench", "--device=cuda", *words]
        subprocess.run(command, env=os.environ | rig, check=True, stdout=subprocess.DEVNULL)
        counts = json.loads(Path(folder, "counts.0").read_text())
    return counts["large_fallback_plans"], counts["large_plans_without_tensor_cores"]


if __name__ == "__main__":
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    found = 0
    for cfg in [word for word in sys.argv[1:] if word not in flags] or WORKLOADS:
        each = [lesser_plans(cfg, 2**power, flags) for power in range(8)]
        print(cfg, *(f"{fallback} ({plain})" for fallback, plain in each), flush=True)
        found += sum(fallback for fallback, _ in each)
    sys.exit(found > 0)
