"""The shipped models at their real sizes, on the rig without arithmetic, and the compiled code."""

import re

import pytest

from harness import BUILD
from rig_harness import OnRig, counts, needs_rig

pytestmark = needs_rig

MODELS = {
    "stylegan2": "--resolution=1024",
    "stylegan3-t": "--resolution=1024",
    "stylegan3-r": "--resolution=1024",
    "r3gan": "--preset=FFHQ-256 --batch=32",
    "pix2pix": "",
    "cyclegan": "",
    "lightweight": "",
    "alexnet": "--classes=1000",
    "alexnet-bn": "--classes=1000",
    "vgg-a": "--classes=1000",
    "vgg-d": "--classes=1000",
    "stylegan2-pytorch": "",
    "googlenet-bn": "--classes=1000",
    "squeezenet": "--classes=1000",
}


def dry_run(cfg, card, folder, *flags):
    """A plan fails to load unless cuDNN has an engine that passes the filter and fits."""
    program = OnRig("ganglion", dry=1, card=card, report=folder / "counts")
    words = [f"--cfg={cfg}", *MODELS[cfg].split(), *flags, "--iterations=1", "--nobench", "--json"]
    result, seen = program.json("bench", *words), counts(folder / "counts")
    assert seen["plans"] > 0
    assert seen["half_plans_without_tensor_cores"] == 0
    assert [seen["peak_bytes"]] == result["rank_bytes"]
    return seen


@pytest.mark.parametrize("cfg", MODELS)
@pytest.mark.parametrize("card", ["h100", "a100"])
def test_cudnn_plans_every_convolution_and_maps_are_compiled(cfg, card, tmp_path):
    seen = dry_run(cfg, card, tmp_path)
    assert seen["interpreted_large_maps"] == 0
    assert seen["interpreted_small_maps"] == 0 or cfg == "r3gan"  # its batch is not the preset's


@pytest.mark.parametrize(
    ("cfg", "flags", "tf32"),
    [
        ("vgg-d", "--precision=fp32 --memory=3G", False),
        ("stylegan3-r", "--batch=4 --memory=5G --tf32=0", False),
        ("stylegan2", "--batch=4 --precision=bf16", True),
    ],
)
def test_tight_budgets_plan_and_tf32_is_used_unless_it_is_refused(cfg, flags, tf32, tmp_path):
    assert (dry_run(cfg, "h100", tmp_path, *flags.split())["tf32_plans"] > 0) == tf32


@pytest.fixture(scope="module")
def kernels():
    """The PTX of each kernel, by its mangled name. The assembler itself refuses spills."""
    text = (BUILD / "libganglion-cuda.so").read_bytes().decode("latin-1")
    found = dict(re.findall(r"\.entry (\w+)\((.*?\n\})\n", text, re.DOTALL))
    assert len(found) > 100
    return found


def test_no_kernel_keeps_an_array_in_local_memory(kernels):
    for name, code in kernels.items():
        depot = re.search(r"__local_depot\d+\[(\d+)\]", code)
        # The library's sine and cosine have 28 bytes for huge arguments.
        assert not depot or (int(depot[1]) == 28 and "__cudart_i2opi_f" in code), name


def widest(code, access):
    """In bytes."""
    found = re.findall(rf"{access}\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", code)
    return max(int(lanes or 1) * int(bits) // 8 for lanes, bits in found)


@pytest.mark.parametrize(
    ("pattern", "loads", "stores"),
    [
        (r"SlidingIL8gn_dtype[12]E", 16, 16),
        (r"(Reflect|Fold|UnpoolingILb.EE|Direct)ELi8", 16, 16),
        (r"interpretILi4", 16, 16),
        (r"widen", 4, 16),
        (r"narrow|weights_kernel", 16, 4),
        (r"stream_kernelI4Half", 8, 8),  # four threads side by side fill a sector
    ],
)
def test_hot_kernels_move_whole_vectors(kernels, pattern, loads, stores):
    chosen = [code for name, code in kernels.items() if re.search(pattern, name)]
    assert chosen
    assert {(widest(code, "ld"), widest(code, "st")) for code in chosen} == {(loads, stores)}


def test_generated_maps_move_whole_vectors(kernels):
    table = re.findall(r'\{"8 (.*)", map_(\d+)\}', (BUILD / "cuda/maps0.cu").read_text())
    assert table
    for signature, number in table:
        code = kernels[f"_Z{len(number) + 4}map_{number}6Bundle"]
        if re.search(r"(^| )[fh]\d+w? ", signature):
            assert widest(code, "ld") == 16, signature
        if re.search(r">[fh]\d+:0", signature):
            assert widest(code, "st") == 16, signature
