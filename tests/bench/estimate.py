"""Estimates training on 8 to 512 GPUs from `plan`'s counts. It measures nothing.

    estimate.py --cfg=stylegan2 --resolution=1024 [--per-gpu=4] [OTHER FLAGS FOR PLAN]

A step computes for its FLOPs, bytes and launches, one after the other, at the assumed rates. Its
collectives go round a ring. Half of their bytes are gradients, which travel during the backward
pass, two thirds of the computing; the other half are updated weights, for which the step waits.
"""

import argparse

from workloads import ganglion

ASSUMPTIONS = {
    "per-gpu": (4, "images in each GPU's share of the batch"),
    "gpus-per-node": (8, "GPUs that share a node"),
    "half-tflops": (300.0, "TFLOP/s that convolutions reach in 16 bits"),
    "tf32-tflops": (200.0, "in TF32"),
    "strict-tflops": (20.0, "in strict float32"),
    "other-tflops": (10.0, "in filters, warps and matrix products"),
    "memory-gbs": (2400.0, "GB/s that kernels reach"),
    "launch-us": (2.0, "microseconds between two kernels"),
    "node-gbs": (300.0, "GB/s of a ring within a node"),
    "network-gbs": (50.0, "GB/s from one node to the next"),
    "hop-us": (5.0, "microseconds for one step of a ring between nodes"),
    "collectives": (16, "collectives that a step waits for"),
}


def arithmetic_seconds(plan, args):
    """For one image."""
    convs, tensor, tf32 = (
        plan["conv_gflop_per_image"],
        plan["tensor_core_share"],
        plan["tf32_share"],
    )
    rates = (tensor - tf32) / args.half_tflops + tf32 / args.tf32_tflops
    rates += (1 - tensor) / args.strict_tflops
    return (convs * rates + (plan["gflop_per_image"] - convs) / args.other_tflops) / 1e3


def step_seconds(plan, args):
    """Computing, and waiting for other ranks."""
    gpus = plan["ranks"]
    compute = arithmetic_seconds(plan, args) * plan["images_per_step"] / gpus
    compute += plan["bytes_per_step"] / (args.memory_gbs * 1e9)
    compute += plan["launches_per_step"] * args.launch_us * 1e-6
    nodes = -(-gpus // args.gpus_per_node)
    rate = (args.node_gbs if nodes == 1 else args.network_gbs) * 1e9
    half = plan["exchanged_bytes_per_step"] / 2 * (gpus - 1) / gpus / rate
    latency = args.collectives * (nodes - 1) * args.hop_us * 1e-6
    return compute, half + max(0, half - compute * 2 / 3) + latency


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, (default, meaning) in ASSUMPTIONS.items():
        parser.add_argument(
            f"--{name}", type=type(default), default=default, help=f"{meaning} ({default})"
        )
    args, flags = parser.parse_known_args()

    print("An estimate from assumed rates, not a measurement.\n")
    print("| GPUs | Batch | Compute, ms | Waiting, ms | s/kimg | Efficiency |")
    print("|--:|--:|--:|--:|--:|--:|")
    for gpus in 8, 32, 128, 512:
        batch = gpus * args.per_gpu
        plan, _ = ganglion("plan", "--device=cuda", *flags, f"--ranks={gpus}", f"--batch={batch}")
        compute, wait = step_seconds(plan, args)
        print(
            f"| {gpus} | {batch} | {compute * 1e3:.0f} | {wait * 1e3:.1f} "
            f"| {(compute + wait) * 1000 / plan['images_per_step']:.3g} "
            f"| {compute / (compute + wait):.0%} |"
        )


if __name__ == "__main__":
    main()
