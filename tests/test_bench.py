"""`bench --profile`, the exchange behind it, and the scripts of tests/bench at tiny sizes."""

import sys

import pytest

from harness import BUILD, ROOT, Program

TINY = ["--resolution=8", "--cbase=64", "--cmax=8", "--batch=8"]


def script(name, *args):
    return Program(sys.executable)(ROOT / "tests/bench" / name, *args).stdout


def test_the_profile_accounts_for_the_planned_work(ganglion):
    flags = ["--cfg=stylegan2", *TINY, "--device=cpu", "--threads=1", "--profile", "--json"]
    result = ganglion.json("bench", *flags, ranks=2)
    profile = result["profile"]
    (total,) = profile["total"]
    planned = result["gflop_per_image"] * 1e9 * result["images_per_step"] / 2
    assert total["flops"] == pytest.approx(planned)
    for table in profile["phases"], profile["ops"]:
        assert sum(row["bytes"] for row in table) == pytest.approx(total["bytes"])
        assert all(0 < row["fastest_rank_seconds"] <= row["seconds"] for row in table)
    assert {"g_main", "g_reg", "d_main", "d_reg"} <= {row["name"] for row in profile["phases"]}
    assert {"conv", "map"} <= {row["name"] for row in profile["ops"]}
    assert profile["interpreted_maps"] == 0


def test_a_loss_that_is_not_finite_fails_the_benchmark(ganglion):
    flags = "--cfg=stylegan2", *TINY, "--device=cpu", "--threads=1", "--aug=noaug", "--glr=1e9"
    ganglion.refuses("bench", *flags, saying="not finite", ranks=2)


def test_long_exchanges_divide_unevenly_among_three_ranks():
    Program(BUILD / "unit/test_exchange")(ranks=3)


def test_a_workload_without_its_original_runs_alone():
    row = script("compare.py", "--rounds=1", "--threads=1", "stylegan2", "--", *TINY)
    name, seconds, original = row.splitlines()[-1].split("|")[1:4]
    assert (name.strip(), original.strip()) == ("stylegan2", "")
    assert float(seconds) > 0


def test_the_scaling_model_calls_itself_an_estimate():
    lines = script("estimate.py", "--cfg=stylegan2", *TINY).splitlines()
    assert "estimate" in lines[0]
    assert [int(line.split("|")[1]) for line in lines[-4:]] == [8, 32, 128, 512]
