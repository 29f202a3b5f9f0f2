"""Times each workload beside its original, in turns, and prints a table.

    compare.py --python=PYTHON_WITH_TORCH --stylegan3=CHECKOUT --pix2pix=CHECKOUT
               --lightweight=CHECKOUT ... [CFG ...] [-- FLAGS FOR BOTH]

A workload whose checkout is not given runs alone. Use an idle machine.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

from workloads import WORKLOADS, flags_of, ganglion, run

PEERS = sorted({workload.peer for workload in WORKLOADS.values()} - {"torchvision"})
TINY = "--cfg=stylegan2 --resolution=8 --batch=4 --cbase=64 --cmax=8 --aug=noaug"


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cfgs", nargs="*", metavar="CFG", help=f"default: {' '.join(WORKLOADS)}")
    for peer in PEERS:
        parser.add_argument(f"--{peer.replace('_', '-')}", type=Path, metavar="CHECKOUT")
    parser.add_argument("--python", default=sys.executable, help="runs the originals")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="the table has their medians")
    words = [*sys.argv[1:], "--"]
    args = parser.parse_args(words[: words.index("--")])
    args.changes = words[words.index("--") + 1 : -1]
    args.where = [f"--device={args.device}", f"--threads={args.threads}"]
    for cfg in set(args.cfgs) - set(WORKLOADS):
        parser.error(f"{cfg} is none of {', '.join(WORKLOADS)}")
    for checkout in filter(None, (getattr(args, peer) for peer in PEERS)):
        if not checkout.is_dir():
            parser.error(f"{checkout} is not a folder")
    return args


def time_ours(cfg, args):
    flags = [*flags_of(cfg, args.changes), *args.where, f"--iterations={WORKLOADS[cfg].steps}"]
    result, resident = ganglion("bench", *flags)
    return {**result, "bytes": resident if args.device == "cpu" else result["rank_bytes"][0]}


def time_original(cfg, args):
    workload = WORKLOADS[cfg]
    command = [args.python, Path(__file__).with_name("original.py"), f"--steps={workload.steps}"]
    if workload.peer != "torchvision":
        if not getattr(args, workload.peer):
            return None
        command.append(f"--checkout={getattr(args, workload.peer)}")
    result, resident = run([*command, *args.where, *flags_of(cfg, args.changes)])
    return {**result, "bytes": result.get("device_bytes", resident)}


def median(results, key):
    return statistics.median(result[key] for result in results)


def row(cfg, args, peak):
    ours, theirs = zip(
        *((time_ours(cfg, args), time_original(cfg, args)) for _ in range(args.rounds)), strict=True
    )
    seconds, memory = median(ours, "sec_per_kimg"), median(ours, "bytes") / 2**20
    share = median(ours, "gflop_per_second") * 1e9 / peak
    cells = [cfg, f"{seconds:.4g}", "", "", f"{share:.0%}", f"{memory:,.0f}", ""]
    if all(theirs):
        cells[2] = f"{median(theirs, 'sec_per_kimg'):.4g}"
        cells[3] = f"{median(theirs, 'sec_per_kimg') / seconds:.2f}×"
        cells[6] = f"{median(theirs, 'bytes') / 2**20:,.0f}"
    return f"| {' | '.join(cells)} |"


def main():
    args = parse()
    probe, _ = ganglion("bench", *TINY.split(), *args.where, "--profile")
    peak = probe["profile"]["peak_flops_per_second"]
    bandwidth = probe["profile"]["peak_bytes_per_second"]
    print(f"{probe['device']}: measured {peak / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.1f} GB/s\n")
    print("| Workload | s/kimg | Original | Ratio | Share of peak | MiB | Original's MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for cfg in args.cfgs or WORKLOADS:
        print(row(cfg, args, peak), flush=True)


if __name__ == "__main__":
    main()
