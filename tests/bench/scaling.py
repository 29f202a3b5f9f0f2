"""Times one rank against two, each with one thread or one GPU, at the same total batch.

    scaling.py [--cfg=stylegan2] [--link=1gbit] [FLAGS FOR BENCH]

On a CPU, two unconnected runs at once show what the machine itself allows. With --link, which needs
root, the two ranks also run in two network namespaces whose link is limited to that rate, with and
without exchanging gradients during the backward pass.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from workloads import ROOT, WORKLOADS, flags_of, ganglion

MPIRUN = ["mpirun", "--bind-to", "none", "-n", "2"]


def across_link(rate, folder):
    limit = f"root tbf rate {rate} burst 256kb latency 50ms"
    script = f'tc qdisc add dev toB {limit} && tc -n B qdisc add dev toA {limit} && "$@"'
    nodes = [ROOT / "tests/cluster/two-nodes.sh", folder, "sh", "-c", script, "sh"]
    return [*nodes, *MPIRUN, "--host", "10.77.0.1,10.77.0.2", "--mca", "btl", "tcp,self"]


def seconds(flags, launcher=()):
    return ganglion("bench", *flags, launcher=launcher)[0]["sec_per_kimg"]


def unconnected(flags):
    with ThreadPoolExecutor() as pool:
        return max(pool.map(seconds, [flags, flags])) / 2


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cfg", choices=WORKLOADS, default="stylegan2")
    parser.add_argument("--link", metavar="RATE", help="as tc writes it: 100mbit, 1gbit")
    parser.add_argument("--rounds", type=int, default=3, help="the table has their medians")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args, changes = parser.parse_known_args()
    flags = flags_of(args.cfg, ["--threads=1", f"--iterations={WORKLOADS[args.cfg].steps}"])
    flags += [f"--device={args.device}", *changes]

    with tempfile.TemporaryDirectory() as folder:
        runs = {"1 rank": partial(seconds, flags)}
        runs["2 ranks, one node"] = partial(seconds, flags, MPIRUN)
        if args.device == "cpu":
            runs["2 unconnected runs"] = partial(unconnected, flags)
        if args.link:
            far = across_link(args.link, folder)
            runs[f"2 ranks, {args.link} link"] = partial(seconds, flags, far)
            runs["the same, `--overlap=0`"] = partial(seconds, [*flags, "--overlap=0"], far)
        rounds = [{name: run() for name, run in runs.items()} for _ in range(args.rounds)]

    print(f"| {args.cfg} | s/kimg | Speed-up | Its range |\n|---|--:|--:|--:|")
    for name in runs:
        ratios = [times["1 rank"] / times[name] for times in rounds]
        print(
            f"| {name} | {statistics.median(times[name] for times in rounds):.4g} "
            f"| {statistics.median(ratios):.2f}× | {min(ratios):.2f} to {max(ratios):.2f} |"
        )


if __name__ == "__main__":
    main()
