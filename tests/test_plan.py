"""Memory is known: `plan` fits runs into a budget, and what it says is what `train` takes."""

import json
import re

import pytest

GIB = 1 << 30


def plan(ganglion, flags, *more, **how):
    return ganglion.json("plan", *flags.split(), *more, "--json", **how)


@pytest.mark.parametrize(
    ("flags", "ranks", "gib"),
    [
        ("--cfg=stylegan3-r --resolution=1024 --batch=32", 8, 5),
        ("--cfg=stylegan3-t --resolution=1024 --batch=32", 7, 4.5),
        ("--cfg=stylegan2 --resolution=1024 --batch=32", 8, 3.5),
        ("--cfg=stylegan2 --resolution=512 --batch=32", 32, 2),
        ("--cfg=cyclegan --resolution=512 --batch=16", 1, 5),
        ("--cfg=pix2pix --resolution=512 --batch=64", 8, 4),
        ("--cfg=vgg-d --batch=128 --precision=fp32", 4, 3),
    ],
)
def test_large_runs_fit_small_budgets(ganglion, flags, ranks, gib):
    result = plan(ganglion, flags, "--device=cuda", f"--ranks={ranks}", f"--memory={gib}G")
    assert result["fits"]
    assert result["rank_bytes"] == result["rank_bytes"][:1] * ranks
    assert result["rank_bytes"][0] <= gib * GIB
    assert result["recompute_overhead"] <= 0.35
    parts = ["weight", "gradient", "optimizer", "data", "activation", "workspace"]
    assert sum(result[f"{part}_bytes"] for part in parts) == result["rank_bytes"][0]


@pytest.mark.parametrize(
    "flags",
    [
        "--cfg=stylegan2 --resolution=512 --batch=32 --ranks=7 --device=cuda",
        "--cfg=stylegan3-r --resolution=256 --batch=8 --device=cpu",
        "--cfg=pix2pix --batch=16 --ranks=2 --device=cuda",
        "--cfg=cyclegan --batch=4 --device=cpu",
        "--cfg=lightweight --device=cuda",
        "--cfg=alexnet-bn --device=cuda",
    ],
)
def test_a_refusal_names_the_smallest_budget_that_fits(ganglion, flags):
    refusal = ganglion.refuses("plan", *flags.split(), "--memory=1M", saying="smallest", status=1)
    mib = int(re.search(r"--memory=(\d+)M", refusal.stderr)[1])
    assert plan(ganglion, flags, f"--memory={mib}M")["rank_bytes"][0] <= mib << 20
    assert not plan(ganglion, flags, f"--memory={int(mib * 0.95)}M", status=1)["fits"]


@pytest.mark.parametrize(
    ("flags", "budget"),
    [
        ("--cfg=pix2pix --batch=4 --device=cpu --threads=2", "835M"),
        ("--cfg=pix2pix --batch=4 --device=cpu --threads=2", "800M"),
        ("--cfg=stylegan3-r --resolution=1024 --batch=32 --ranks=8 --device=cuda", "5G"),
    ],
)
def test_the_overhead_is_all_the_work_that_a_budget_adds(ganglion, flags, budget):
    free, tight = (plan(ganglion, flags, f"--memory={size}") for size in ("70G", budget))
    assert free["recompute_overhead"] == 0
    added = tight["gflop_per_image"] / free["gflop_per_image"] - 1
    assert added > 0.1
    assert tight["recompute_overhead"] == pytest.approx(added, abs=0.01)


def test_a_budget_repeats_cheap_kernels_before_it_runs_a_network_twice(ganglion):
    flags = "--cfg=pix2pix --batch=4 --device=cpu --threads=2"
    free, tight = (plan(ganglion, flags, f"--memory={size}") for size in ("70G", "860M"))
    assert tight["rank_bytes"][0] <= 860 << 20 < free["rank_bytes"][0]
    assert tight["gflop_per_image"] == pytest.approx(free["gflop_per_image"], rel=0.01)


@pytest.mark.parametrize(
    ("cfg", "resolution", "generator", "discriminator"),
    [
        ("stylegan2", 256, 30034338, 28864129),
        ("stylegan2", 512, 30276583, 28982849),
        ("stylegan2", 1024, 30370060, 29012513),
        ("stylegan3-t", 256, 28472133, 28864129),
        ("stylegan3-t", 512, 24873519, 28982849),
        ("stylegan3-t", 1024, 22313167, 29012513),
        ("stylegan3-r", 256, 18816387, 28864129),
        ("stylegan3-r", 512, 16665594, 28982849),
        ("stylegan3-r", 1024, 15093151, 29012513),
    ],
)
def test_stylegan_has_the_published_parameters(ganglion, cfg, resolution, generator, discriminator):
    result = plan(ganglion, f"--cfg={cfg} --resolution={resolution} --device=cuda --ranks=8")
    assert result["parameters"] == {"G": generator, "D": discriminator}


@pytest.mark.parametrize(
    ("flags", "nearest"),
    [
        ("--cfg=stylegan2 --resolution=640x360", "640x384"),
        ("--cfg=stylegan2 --resolution=250", "256x256"),
        ("--cfg=stylegan2 --resolution=3", "8x4"),
        ("--cfg=stylegan3-t --resolution=320x256", "256x256"),
    ],
)
def test_an_impossible_size_is_given_the_nearest_that_works(ganglion, flags, nearest):
    ganglion.refuses("plan", *flags.split(), saying=f"--resolution={nearest}", status=2)
    assert plan(ganglion, flags, f"--resolution={nearest}", "--device=cuda")["fits"]


def test_idle_ranks_are_pointed_out(ganglion):
    result = ganglion("plan", "--cfg=stylegan2", "--resolution=8", "--batch=4", "--ranks=6")
    assert "2 of 6 ranks" in result.stderr
    assert "--batch=12" in result.stderr


def test_training_takes_what_the_plan_said(ganglion, make_data, tmp_path):
    flags = "--cfg=stylegan2 --cbase=4096 --cmax=32 --batch=8 --memory=160M --device=cpu"
    data = f"--data={make_data(count=8, size=(256, 256))}"
    planned = plan(ganglion, flags, data, "--threads=1", "--ranks=2")
    assert planned["micro_batch"] < 4
    ganglion(
        "train", *flags.split(), data, "--threads=1", f"--outdir={tmp_path}", "--kimg=0.008",
        "--metrics=none", ranks=2,
    )  # fmt: skip
    line = json.loads((tmp_path / "stats.jsonl").read_text())
    assert line["rank_bytes"] == planned["rank_bytes"]
    for peak in line["rank_peak_rss"]:
        assert abs(peak - line["rank_bytes"][0]) < 200 << 20
    assert max(line["rank_peak_rss"]) < 1.05 * min(line["rank_peak_rss"])
