"""Estimates what bands gain on GPUs, from the planner's counts. A model, not a measurement.

python3 tests/bench/bands.py [--ranks=8] [--ganglion=build/ganglion]
"""

import argparse
import json
import subprocess


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--ganglion", default="build/ganglion")
    args = parser.parse_args()

    def plan(*flags):
        words = [args.ganglion, "plan", "--device=cuda", "--batch=1", "--json", *flags]
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)

    ranks = f"--ranks={args.ranks}"
    times = f"1 GPU, ms | {args.ranks} bands, ms | Speed-up"
    print(f"| `--cfg` | Side | {times} | Exchanges | MiB | Chosen |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for cfg in "cyclegan", "pix2pix":
        for side in 256, 512, 1024, 2048:
            model = f"--cfg={cfg}", f"--resolution={side}"
            banded = plan(*model, ranks, f"--bands={args.ranks}")
            one, many = (1e3 * p["estimated_seconds_per_step"] for p in (plan(*model), banded))
            print(
                f"| {cfg} | {side} | {one:.1f} | {many:.1f} | {one / many:.1f}x "
                f"| {banded['band_exchanges_per_step']:.0f} "
                f"| {banded['band_bytes_per_step'] / 2**20:.0f} | {plan(*model, ranks)['bands']} |"
            )


if __name__ == "__main__":
    main()
