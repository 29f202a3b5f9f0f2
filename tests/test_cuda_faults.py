"""The rig has teeth: a fault planted in a copy of one source file fails the tests."""

import json
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT
from rig_harness import RIG_BUILD, OnRig, needs_rig

pytestmark = needs_rig

# name: (file, right text, wrong text, test_ops' rows, ranks, what the failure says)
FAULTS = {
    "an overrun": (
        "kernels/finish.cu",
        "result < job.outer * job.inner",
        "result <= job.outer * job.inner",
        "sum many*",
        None,
        "AddressSanitizer",
    ),
    "a missing barrier": (
        "kernels/finish.cu",
        "__syncthreads();",
        "",
        "sum many*",
        None,
        "FAILED",
    ),
    "a read of shared memory that nothing wrote": (
        "kernels/product.cu",
        "Floats<EACH> sums[EACH] = {};",
        "Floats<EACH> sums[EACH] = {{{0 * a_tile[0][0][0]}}};",
        "matmul",
        None,
        "FAILED",
    ),
    "a missing stream wait": (
        "nccl.c",
        "GN_CUDA(gpu, cudaStreamWaitEvent(nccl->stream, nccl->ready, 0));",
        "",
        "all-*",
        2,
        "FAILED",
    ),
    "a missing join": (
        "nccl.c",
        "GN_CUDA(gpu, cudaStreamWaitEvent(gpu->stream, nccl->done, 0));",
        "",
        "all-*",
        2,
        "FAILED",
    ),
    "a call before the device is set": (
        "gpu.c",
        "cudaError_t status = cudaSetDevice(gpu->device);",
        "cudaHostAlloc(&(void *){0}, 1, 0); cudaError_t status = cudaSetDevice(gpu->device);",
        "dense",
        None,
        "context on GPU 0",
    ),
    "collectives in different orders": (
        "executable.c",
        "    divide(e);",
        """
        for (gn_step *a = e->steps; gpu->request.cluster.rank && a < e->steps + e->count; a++)
            for (gn_step *b = e->steps; b < a; b++)
                if (a->kernel->op == GN_OP_REDUCE_SCATTER && b->kernel->op == GN_OP_ALL_GATHER) {
                    gn_step first = *b;
                    *b = *a;
                    *a = first;
                }
        divide(e);""",
        "all-gather",
        2,
        "on another",
    ),
    "a host read of device memory": (
        "staging.c",
        "memcpy((char *)to + done, pinned, size);",
        "memcpy((char *)to + done, (const char *)from + done, size);",
        "dense",
        None,
        "Segmentation fault",
    ),
}


def build_faulty_rig(file, right, wrong, folder):
    source = ROOT / "cuda" / file
    assert source.read_text().count(right) == 1
    copy, module = folder / source.name, folder / "rig.so"
    copy.write_text(source.read_text().replace(right, wrong))

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entry = next(e for e in entries if e["file"] == str(source) and "nvcc" not in e["command"])
    words = shlex.split(entry["command"])
    words = [*words[: words.index("-o")], "-w", "-o", folder / f"{source.name}.o", "-c", copy]
    subprocess.run(words, cwd=entry["directory"], check=True)
    link = ["c++", "-o", module, folder / f"{source.name}.o", "@link.rsp"]
    subprocess.run(link, cwd=RIG_BUILD, check=True)
    return module


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_in_one_order_or_the_other(name, tmp_path):
    file, right, wrong, rows, ranks, saying = FAULTS[name]
    module = build_faulty_rig(file, right, wrong, tmp_path)
    for order in "reverse", "forward":
        program = OnRig("unit/test_ops", module=module, order=order)
        result = program(f"--only={rows}", ranks=ranks, status=None)
        if result.returncode != 0:
            assert saying in result.stdout + result.stderr
            return
    pytest.fail(f"{name} went unnoticed")
