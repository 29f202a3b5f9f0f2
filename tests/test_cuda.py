"""The CUDA backend on the rig: its ops, and whole runs."""

import h5py
import numpy as np
import pytest

from harness import write_pictures
from reference.cases import ROUNDED_GRADIENTS
from rig_harness import OnRig, counts, needs_rig
from tiny_models import MODELS

pytestmark = needs_rig
slow = pytest.mark.slow

TINY = "--cfg=stylegan2 --batch=4 --cbase=128 --cmax=8 --map-depth=1 --z-dim=8 --w-dim=8 --seed=3"


@pytest.mark.parametrize(
    ("precision", "order"),
    [
        ("fp32", "forward"),
        ("fp32", "reverse"),
        ("tf32", "forward"),
        ("fp16", "reverse"),
        ("bf16", "forward"),
    ],
)
def test_ops_match_the_reference(precision, order):
    OnRig("unit/test_ops", order=order)(f"--precision={precision}")


def test_convolutions_match_when_a_small_card_takes_them_in_parts(tmp_path):
    for mib in 8, 80000:
        OnRig("unit/test_ops", memory_mib=mib, report=tmp_path / str(mib))("--only=conv*")
    assert counts(tmp_path / "8")["convolutions"] > counts(tmp_path / "80000")["convolutions"]


@pytest.mark.parametrize("order", ["forward", "reverse"])
def test_collectives_match_the_reference(order):
    assert "all-gather" in OnRig("unit/test_ops", order=order)(ranks=3).stdout


def weights(folder):
    """Every tensor of the run's last checkpoint, by name."""
    found = {}
    with h5py.File(folder / "latest.h5") as file:
        file.visititems(
            lambda name, item: (
                found.update({name: item[()]}) if getattr(item, "dtype", None) == "f4" else None
            )
        )
    assert found
    return found


@pytest.fixture(scope="module")
def train(make_data, tmp_path_factory):
    """Trains TINY for some steps, and gives the run's folder."""
    data = make_data(size=(8, 8))

    def run(program, *flags, steps=3, folder=None, **how):
        folder = folder or tmp_path_factory.mktemp("run")
        where = [f"--data={data}", f"--outdir={folder}", f"--kimg={steps * 0.004}"]
        program("train", *TINY.split(), "--metrics=none", "--threads=1", *where, *flags, **how)
        return folder

    return run


@pytest.fixture(scope="module")
def on_cpu(train, ganglion):
    return weights(train(ganglion, "--device=cpu"))


def moments_differ_by(found, expected):
    """Adam's first steps are the rate times the gradient's sign, so a weight whose gradient is near
    zero may go either way. Its second moments are the squared gradients, and are smooth."""
    assert all(np.isfinite(tensor).all() for tensor in found.values())
    names = [name for name in expected if name.startswith("adam_v/")]
    ours, theirs = (np.concatenate([x[name].ravel() for name in names]) for x in (found, expected))
    gap = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"the moments differ by {gap:.2e}")
    return gap


# A type rounds to 2^-24, 2^-11 or 2^-8. A gradient passes about 30 roundings in G and D, and its
# square doubles their effect: 64 roundings. In fp32, sums in another order add more than that.
TOLERANCES = {"fp32": 1e-4, "fp16": 64 * 2**-11, "bf16": 64 * 2**-8}


@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_short_run_follows_the_cpu(train, on_cpu, precision):
    found = weights(train(OnRig("ganglion"), f"--precision={precision}"))
    assert moments_differ_by(found, on_cpu) <= TOLERANCES[precision]


@slow
def test_a_step_on_layers_large_enough_for_the_generated_vector_kernels(
    train, ganglion, make_data, tmp_path
):
    wide = f"--data={make_data(size=(64, 64))}", "--cbase=1024", "--cmax=16", "--aug=noaug"
    found = weights(train(OnRig("ganglion", report=tmp_path / "counts", trials=0), *wide, steps=1))
    expected = weights(train(ganglion, *wide, "--device=cpu", steps=1))
    assert counts(tmp_path / "counts")["generated_large_maps"] > 0
    assert moments_differ_by(found, expected) <= TOLERANCES["fp16"]


def one_step(program, name, data, folder, *flags):
    """The checkpoint after one step of a tiny model."""
    words = MODELS[name][0].split()
    batch = int(next(word for word in words if word.startswith("--batch="))[8:])
    words += [f"--data={data}", f"--outdir={folder}", f"--kimg={batch / 1000}", "--metrics=none"]
    program("train", *words, "--threads=1", *flags)
    return weights(folder)


@pytest.fixture(scope="module")
def pairs(ganglion, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for seed, side in enumerate("AB"):
        write_pictures(folder / "pictures" / side, 2, MODELS["pix2pix"][1], 3, 0, seed)
    ganglion("pack", folder / "pictures", folder / "pairs.h5", "--layout=paired")
    return folder / "pairs.h5"


def gradients(checkpoint):
    """After one step, SGD's velocity is the gradient, and Adam's second moment its square."""
    moments = [np.sqrt(t) for name, t in checkpoint.items() if name.startswith("adam_v/")]
    moments += [t for name, t in checkpoint.items() if name.startswith("velocity/")]
    return np.concatenate([tensor.ravel() for tensor in moments])


@slow
@pytest.mark.parametrize("name", ["pix2pix", "alexnet-bn"])
def test_the_optimiser_takes_the_loss_scale_out(name, ganglion, make_data, pairs, tmp_path):
    data = pairs if name == "pix2pix" else make_data(12, MODELS[name][1], classes=3)
    expected = gradients(one_step(ganglion, name, data, tmp_path / "cpu", "--device=cpu"))
    found = one_step(OnRig("ganglion", trials=0), name, data, tmp_path / "gpu", "--precision=fp16")
    assert found["loss_scale"] == 4096
    gap = np.linalg.norm(gradients(found) - expected) / np.linalg.norm(expected)
    assert gap <= ROUNDED_GRADIENTS


@slow
def test_an_overflow_in_fp16_skips_the_update_and_halves_the_loss_scale(pairs, tmp_path):
    flags = "--precision=fp16", "--lambda-L1=1e7"
    found = one_step(OnRig("ganglion", trials=0), "pix2pix", pairs, tmp_path, *flags)
    assert found["loss_scale"] == 2048
    assert all(np.isfinite(tensor).all() for tensor in found.values())
    moved = {name[7] for name in found if name.startswith("adam_v/") and found[name].any()}
    assert moved == {"D"}


def test_factored_gradients_match_the_stored_ones_of_the_cpu(ganglion, tiny_data, tmp_path):
    flags = ["--cfg=alexnet", "--width=2", "--hidden=1100", "--resolution=64", "--wInit=kaiming"]
    flags += ["--batch=3", "--kimg=0.003", "--metrics=none", f"--data={tiny_data}"]
    ganglion("train", *flags, "--device=cpu", "--factored=0", f"--outdir={tmp_path / 'cpu'}")
    OnRig("ganglion")("train", *flags, "--precision=fp32", f"--outdir={tmp_path / 'gpu'}", ranks=2)
    found = weights(tmp_path / "gpu")
    for name, tensor in weights(tmp_path / "cpu").items():
        assert np.linalg.norm(found[name] - tensor) <= TOLERANCES["fp32"] * np.linalg.norm(tensor)


def test_graphs_overlap_order_and_a_restart_change_no_bit(train, tmp_path):
    fast = OnRig("ganglion", report=tmp_path / "fast")
    plain = OnRig("ganglion", report=tmp_path / "plain", order="reverse")
    expected = weights(train(fast, ranks=2))
    off = "--cuda-graphs=0", "--overlap=0"
    folder = train(plain, *off, steps=1, ranks=2)
    found = weights(train(plain, *off, folder=folder, ranks=2))
    assert all(expected[name].tobytes() == found[name].tobytes() for name in expected)

    for rank in 0, 1:
        assert counts(tmp_path / "fast", rank)["contexts"] == [rank]
    for feature in "graph_launches", "overlapped":
        assert counts(tmp_path / "fast")[feature] > 0 == counts(tmp_path / "plain")[feature]


def test_a_profile_is_taken_on_the_gpu():
    words = "bench", *TINY.split(), "--resolution=8", "--iterations=1", "--profile", "--json"
    profile = OnRig("ganglion", dry=1).json(*words)["profile"]
    assert profile["peak_flops_per_second"] > 0
    assert "conv_dw" in [row["name"] for row in profile["ops"]]


def test_a_run_allocates_what_plan_says(train, ganglion, make_data, tmp_path):
    train(OnRig("ganglion", report=tmp_path / "counts", dry=1), steps=1, ranks=2)
    flags = [*TINY.split(), f"--data={make_data(size=(8, 8))}", "--metrics=none", "--ranks=2"]
    plan = ganglion.json("plan", *flags, "--device=cuda", "--json")
    assert [counts(tmp_path / "counts", r)["peak_bytes"] for r in (0, 1)] == plan["rank_bytes"]
