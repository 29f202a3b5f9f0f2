"""What `plan` counts for a GPU is what the rig sees, and stays within the budgets."""

import pytest

from rig_harness import OnRig, counts, needs_rig

slow = pytest.mark.slow
STYLEGAN = "--resolution=1024 --ranks=8"

# The flags, and the most launches a step and GB an image.
BUDGETS = {
    "stylegan2": (STYLEGAN, 1200, 19),
    "stylegan3-t": (STYLEGAN, 1000, 25),
    "stylegan3-r": (STYLEGAN, 1000, 37),
    "pix2pix": ("", 350, 3.7),
    "cyclegan": ("", 900, 10),
    "lightweight": ("", 5000, 4.5),
    "vgg-a": ("", 200, 0.2),
}


def plan_of(ganglion, cfg, *flags, nvrtc=0):
    words = "plan", f"--cfg={cfg}", *flags, "--device=cuda", "--json"
    return ganglion.json(*words, env={"GANGLION_NVRTC": str(nvrtc)})


@pytest.mark.parametrize("cfg", BUDGETS)
def test_the_defaults_stay_within_their_budgets(ganglion, cfg):
    flags, launches, gigabytes = BUDGETS[cfg]
    plan = plan_of(ganglion, cfg, *flags.split())
    assert plan["launches_per_step"] <= launches
    assert plan["bytes_per_image"] <= gigabytes * 1e9
    assert plan["tensor_core_share"] >= 0.99
    assert not plan["interpreted_maps"]  # even without NVRTC; null in a build without CUDA


@pytest.mark.parametrize(
    ("flags", "least", "most"), [("--precision=fp32", 0, 0), ("--tf32=0", 0.5, 0.99)]
)
def test_strict_float32_stays_off_the_tensor_cores(ganglion, flags, least, most):
    plan = plan_of(ganglion, "stylegan2", "--resolution=256", flags)
    assert least <= plan["tensor_core_share"] <= most
    assert plan["tf32_share"] == 0


def dry_bench(folder, cfg, *flags, steps=1, **settings):
    rig = OnRig("ganglion", dry=1, trials=0, report=folder / "counts", **settings)
    rig("bench", f"--cfg={cfg}", *flags, f"--iterations={steps}", "--nobench")
    return counts(folder / "counts")


def launches_in(seen):
    return sum(
        seen[kind] for kind in ("launches", "convolutions", "library_products", "collectives")
    )


@needs_rig
@pytest.mark.parametrize(
    ("cfg", "flags", "cycle"),
    [
        ("stylegan2", "--resolution=256", 16),
        ("stylegan3-r", "--resolution=256", 16),
        ("pix2pix", "", 1),
        ("cyclegan", "", 1),
        pytest.param("lightweight", "", 4, marks=slow),
        ("vgg-a", "", 1),
    ],
)
def test_the_plan_counts_the_launches_that_the_rig_sees(ganglion, tmp_path, cfg, flags, cycle):
    """The difference of two runs leaves out the start."""
    plan = plan_of(ganglion, cfg, *flags.split())
    one, two = (dry_bench(tmp_path, cfg, *flags.split(), steps=n * cycle) for n in (1, 2))
    assert launches_in(two) - launches_in(one) == plan["launches_per_step"] * cycle
    assert two["bundled"] > 0


def interpreted_in(seen):
    return seen["interpreted_small_maps"] + seen["interpreted_large_maps"]


@needs_rig
@slow
def test_maps_that_the_build_lacks_are_compiled_at_the_start(ganglion, tmp_path):
    flags = "--precision=fp32", "--batch=2", "--classes=10"
    assert plan_of(ganglion, "alexnet", *flags)["interpreted_maps"] > 0
    assert interpreted_in(dry_bench(tmp_path, "alexnet", *flags)) > 0

    plan = plan_of(ganglion, "alexnet", *flags, nvrtc=1)
    assert plan["interpreted_maps"] == 0 < plan["maps_compiled_at_start"]
    for _ in "compiled", "cached":
        seen = dry_bench(tmp_path, "alexnet", *flags, nvrtc=1)
        assert interpreted_in(seen) == 0 < seen["maps_compiled_at_start"]


@needs_rig
@slow
@pytest.mark.parametrize(
    ("cfg", "flags"),
    [
        ("pix2pix", "--batch=64"),
        ("cyclegan", "--batch=4 --precision=tf32"),
    ],
)
def test_engines_with_tensor_cores_get_the_workspace_they_need(tmp_path, cfg, flags):
    seen = dry_bench(tmp_path, cfg, *flags.split())
    assert seen["large_plans_without_tensor_cores"] == seen["large_fallback_plans"] == 0
