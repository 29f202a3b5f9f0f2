"""Times one rank against two, each with one thread or one GPU, at the same total batch.

    scaling.py [--cfg=stylegan2] [--link=1gbit] [FLAGS FOR BENCH]

With --link, which needs root, the two ranks also run in two network namespaces whose link is
limited to that rate, with and without exchanging gradients during the backward pass.
"""

import argparse
import statistics
import tempfile

from workloads import ROOT, WORKLOADS, flags_of, ganglion

MPIRUN = ["mpirun", "--bind-to", "none", "-n", "2"]


def across_link(rate, folder):
    limit = f"root tbf rate {rate} burst 256kb latency 50ms"
    script = f'tc qdisc add dev toB {limit} && tc -n B qdisc add dev toA {limit} && "$@"'
    nodes = [ROOT / "tests/cluster/two-nodes.sh", folder, "sh", "-c", script, "sh"]
    return [*nodes, *MPIRUN, "--host", "10.77.0.1,10.77.0.2", "--mca", "btl", "tcp,self"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cfg", choices=WORKLOADS, default="stylegan2")
    parser.add_argument("--link", metavar="RATE", help="as tc writes it: 100mbit, 1gbit")
    parser.add_argument("--rounds", type=int, default=3, help="the table has their medians")
    args, changes = parser.parse_known_args()
    flags = flags_of(args.cfg, ["--threads=1", f"--iterations={WORKLOADS[args.cfg].steps}"])

    with tempfile.TemporaryDirectory() as folder:
        runs = {"1 rank": ([], []), "2 ranks, one node": (MPIRUN, [])}
        if args.link:
            far = across_link(args.link, folder)
            runs[f"2 ranks, {args.link} link"] = far, []
            runs["the same, `--overlap=0`"] = far, ["--overlap=0"]
        times = {name: [] for name in runs}
        for _ in range(args.rounds):
            for name, (launcher, more) in runs.items():
                result, _ = ganglion("bench", *flags, *changes, *more, launcher=launcher)
                times[name].append(result["sec_per_kimg"])

    print(f"| {args.cfg} | s/kimg | Speed-up |\n|---|--:|--:|")
    for name, seconds in times.items():
        speed_up = statistics.median(times["1 rank"]) / statistics.median(seconds)
        print(f"| {name} | {statistics.median(seconds):.4g} | {speed_up:.2f}× |")


if __name__ == "__main__":
    main()
