"""pix2pix, CycleGAN, lightweight GAN and the classifiers as recipes of the one loop."""

import json

import h5py
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from harness import write_pictures
from test_train import differing, stats, tensors

BATCH = 3
RESNET = "--netG=resnet_6blocks --ngf=2 --ndf=2 --resolution=28x24"
CLASSIFIER = "--width=2 --hidden=8 --wInit=kaiming --epochSize=1 --epochNumber=17"
LIGHTWEIGHT = "--resolution=32 --fmap-max=8 --attn-res-layers=none --gradient-accumulate-every=1"
STYLED = "--network-capacity=1 --fmap-max=4 --latent-dim=4 --style-depth=1 --resolution=8"
FAMILIES = {
    "stylegan2-pytorch": f"--cfg=stylegan2-pytorch {STYLED} --gradient-accumulate-every=1 --cl-reg "
    "--fq-layers=1 --dual-contrast-loss --top-k-training --generator-top-k-gamma=0.5 --aug-prob=1",
    "adabelief": f"--cfg=lightweight {LIGHTWEIGHT} --optimizer=adabelief --dual-contrast-loss",
    "googlenet-bn": f"--cfg=googlenet-bn {CLASSIFIER} --resolution=32",
    "pix2pix": "--cfg=pix2pix --netG=unet_128 --ngf=1 --ndf=2 --resolution=128 --n-epochs=0",
    "cyclegan": f"--cfg=cyclegan {RESNET} --pool-size=5 --norm=batch --gan-mode=wgangp",
    "lightweight": f"--cfg=lightweight {LIGHTWEIGHT} --aug-prob=0.7 --dataset-aug-prob=0.5",
    "r3gan": "--cfg=r3gan --blocks=1 --widths=8,8,4 --cardinality=2 --decay-kimg=0.01 --mirror",
    "alexnet-bn": f"--cfg=alexnet-bn {CLASSIFIER} --resolution=64",
    "vgg-d": f"--cfg=vgg-d {CLASSIFIER} --resolution=32",
}


@pytest.fixture(scope="module")
def pairs(ganglion, tmp_path_factory):
    """Seven pairs of 36x32: grey in A, colour in B."""
    folder = tmp_path_factory.mktemp("pairs")
    write_pictures(folder / "pictures/A", 7, (36, 32), 1, 0, 0)
    write_pictures(folder / "pictures/B", 7, (36, 32), 3, 0, 1)
    ganglion("pack", folder / "pictures", folder / "pairs.h5", "--layout=paired")
    return folder / "pairs.h5"


@pytest.fixture
def train(ganglion, pairs, tiny_data, tmp_path):
    """Trains the run `name` up to `steps`, and gives the tensors of its checkpoint."""

    def run(name, steps, flags, **how):
        data = pairs if "pix2pix" in flags or "cyclegan" in flags else tiny_data
        words = [f"--data={data}", f"--outdir={tmp_path / name}", f"--kimg={steps * BATCH / 1000}"]
        words += [f"--batch={BATCH}", "--metrics=none", "--device=cpu", "--threads=1"]
        words += ["--channels=3"] if "cyclegan" in flags else []
        ganglion("train", *words, *flags.split(), **how)
        return tensors(tmp_path / name / "latest.h5")

    return run


@pytest.mark.parametrize(
    "family", [pytest.param(x, marks=pytest.mark.slow) if x == "adabelief" else x for x in FAMILIES]
)
def test_a_continued_run_has_the_bits_of_one_that_never_stopped(train, family):
    """Two ranks leave a spare slot. A pool fills, and the rate changes, after the stop."""
    steps = 2 if "lightweight" in FAMILIES[family] else 5
    straight = train("straight", steps, FAMILIES[family], ranks=2)
    stopped = train("stopped", 1, FAMILIES[family], ranks=2)
    assert any(name.endswith(".weight") for name in differing(stopped, straight))
    assert differing(train("stopped", steps, FAMILIES[family], ranks=2), straight) == []


def test_pools_and_batch_norms_do_not_depend_on_the_ranks(train):
    """With a rate of 0, Adam's moments hold the gradients of all the steps."""
    flags = f"{FAMILIES['cyclegan']} --lr=0"
    alone = train("alone", 6, flags)
    train("changed", 3, flags, ranks=2)
    changed = train("changed", 6, flags, ranks=4)
    for name, tensor in alone.items():
        assert np.abs(changed[name] - tensor).max() <= 1e-3 * np.abs(tensor).max() + 1e-6, name


@pytest.mark.parametrize(
    ("flags", "saved"),
    [
        ("--cfg=vgg-a --width=2 --hidden=2100 --resolution=32 --wInit=kaiming", 2100**2),
        ("--cfg=pix2pix --netG=unet_128 --ngf=32 --ndf=2 --resolution=128 --lr=0", 9 * 2**20),
    ],
)
def test_factored_gradients_save_memory_and_change_only_rounding(ganglion, train, flags, saved):
    """The moments hold the gradients. 2100 rows make several pieces, and need padding."""
    plans = [
        ganglion.json("plan", *flags.split(), "--batch=3", "--device=cpu", "--json", choice)
        for choice in ("--factored=0", "--factored=1")
    ]
    assert plans[0]["gradient_bytes"] - plans[1]["gradient_bytes"] >= 4 * saved

    stored = train("stored", 2, f"{flags} --factored=0")
    train("changed", 1, f"{flags} --batch-gpu=1")
    for found in train("alone", 2, flags), train("changed", 2, flags, ranks=2):
        for name, tensor in stored.items():
            assert np.abs(found[name] - tensor).max() <= 1e-3 * np.abs(tensor).max() + 1e-6, name


def test_factors_that_are_not_finite_skip_the_update(train):
    """The first update is huge, so that every later pass overflows."""
    flags = "--cfg=vgg-a --width=2 --hidden=1024 --resolution=32 --wInit=kaiming --LR=1e9"
    first, second = train("run", 1, flags), train("run", 2, flags)  # a third would end the run
    assert differing(first, second) == ["skips/c_main"]
    assert second["skips/c_main"] == 1


def test_a_pool_fills_in_order_and_then_swaps_some_entries(train):
    flags = f"--cfg=cyclegan {RESNET} --pool-size=7"
    two, full, later = (train("run", steps, flags)["pool_B"][:, :, 0] for steps in (2, 3, 5))
    assert two.shape == (BATCH, 3, 28 * 24 * 3)
    assert two.any(axis=2).tolist() == [[True, True, False]] * BATCH
    assert np.array_equal(full[:, :2], two[:, :2])
    assert full.any(axis=2).all()
    assert 0 < (later != full).any(axis=2).sum() < 2 * BATCH


def test_wgangp_adds_the_gradient_penalty(replay, tmp_path):
    """Large biases keep this discriminator linear, so its slope is the same everywhere."""
    random = np.random.default_rng(0)
    first, second, last = (random.uniform(0, 0.3, shape) for shape in [(2, 6), (4, 2), (1, 4)])
    kernels = {"0": first, "2": second, "5": last}
    case = {f"D.net.{place}.weight": w[:, :, None, None] for place, w in kernels.items()}
    case["D.net.0.bias"] = np.full(2, 10.0)
    flags = f"--cfg=pix2pix {RESNET} --netD=pixel --norm=none --gan-mode=wgangp --batch=3"
    case = {name: tensor.astype(np.float32) for name, tensor in case.items()}
    save_file(case, tmp_path / "in", {"flags": flags, "phases": "d_main"})
    replay(tmp_path / "in", tmp_path / "out", "--device=cpu", ranks=2)

    found = {name[7:]: value for name, value in load_file(tmp_path / "out").items()}
    penalty = 10 * (np.linalg.norm(last @ second @ first) * np.sqrt(28 * 24) - 1) ** 2
    critic = (found["logits_fake"].mean() - found["logits_real"].mean()) / 2
    assert found["loss_D_penalty"] == pytest.approx(penalty, rel=1e-4)
    assert found["loss"] == pytest.approx(critic + penalty, rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "size", "first", "last"),
    [
        ("--preprocess=none", (36, 32), 1, 3),
        ("--preprocess=scale_width --load-size=72 --crop_size=8 --direction=BtoA", (72, 64), 3, 1),
        ("--preprocess=scale_width_and_crop --resolution=32x24 --channels=4", (32, 24), 4, 4),
        ("--preprocess=crop --resolution=24 --netD=n_layers --n_layers_D=1", (24, 24), 1, 3),
    ],
)
def test_pictures_of_other_shapes_train(train, tmp_path, flags, size, first, last):
    weights = train("run", 1, f"--cfg=pix2pix --netG=resnet_6blocks --ngf=2 --ndf=2 {flags}")
    assert weights["G.model.1.weight"].shape[1] == first
    assert weights["G.model.23.weight"].shape[0] == last
    assert Image.open(tmp_path / "run/fakes-0000000003.png").size == (12 * size[0], 6 * size[1])


@pytest.mark.parametrize("kind", ["normal", "xavier", "kaiming", "orthogonal"])
def test_kernels_start_as_asked(train, kind):
    weights = train("run", 0, f"--cfg=pix2pix {RESNET} --ngf=8 --init-type={kind} --init-gain=0.5")
    wide = weights["G.model.7.weight"].reshape(32, 144)
    deviations = {
        "normal": 0.5,
        "xavier": 0.5 / 216**0.5,
        "kaiming": 72**-0.5,
        "orthogonal": 1 / 24,
    }
    assert wide.std() == pytest.approx(deviations[kind], rel=0.05)
    if kind == "orthogonal":
        np.testing.assert_allclose(wide @ wide.T, np.eye(32) / 4, atol=1e-5)
        weights = train("tall", 0, f"--cfg=pix2pix {RESNET} --netD=pixel --init-type={kind}")
        tall = weights["D.net.2.weight"].reshape(4, 2) / 0.02
        np.testing.assert_allclose(tall.T @ tall, np.eye(2), atol=1e-5)


def test_a_classifier_learns_and_is_scored_on_each_held_out_picture_once(ganglion, tmp_path):
    """Of seven dark and bright pictures the last is mislabelled, and a spare slot repeats it."""
    random = np.random.default_rng(0)
    for name, count in ("train", 16), ("val", 7):
        labels = np.arange(count) % 2
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            noise = random.integers(0, 64, (count, 32, 32, 1))
            file["images"] = (noise + 160 * labels[:, None, None, None]).astype(np.uint8)
            labels[-1] ^= name == "val"
            file["labels"] = labels.astype(np.int32)
    flags = "--cfg=vgg-a --width=4 --hidden=32 --wInit=kaiming --resolution=32 --imageSize=32"
    flags += f" --batch=5 --kimg=0.5 --threads=1 --device=cpu --outdir={tmp_path}/run"
    data = f"--data={tmp_path}/train.h5", f"--val-data={tmp_path}/val.h5"
    ganglion("train", *flags.split(), *data, ranks=2)

    line = stats(tmp_path / "run")[-1]
    assert (line["top1"], line["top5"]) == pytest.approx((6 / 7, 1))
    again = ganglion.json("eval", f"--network={tmp_path}/run", f"--data={tmp_path}/val.h5")
    assert again == pytest.approx({name: line[name] for name in ("top1", "top5", "loss")}, rel=1e-4)
    options = json.loads((tmp_path / "run/options.json").read_text())
    assert float(options["std"]) == pytest.approx(64 / 12**0.5 / 255, rel=0.02)
    assert 0.2 < float(options["mean"]) < 0.7


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ("pix2pix", {"G": 54413955, "D": 2768705}),
        ("pix2pix --netG=unet_128 --netD=pixel", {"G": 41828995, "D": 9024}),
        ("cyclegan", {"G_A": 11378179, "G_B": 11378179, "D_A": 2764737, "D_B": 2764737}),
        ("cyclegan --netG=resnet_6blocks", {"G_A": 7837699}),
        ("lightweight", {"G": 24047931, "D": 11823976}),
        ("lightweight --image_size=512", {"G": 24054991, "D": 12953246}),
        ("lightweight --image_size=1024", {"G": 24055618, "D": 12953393}),
        ("alexnet", {"C": 61100840}),
        ("alexnet-bn", {"C": 61119528}),
        ("vgg-a", {"C": 132863336}),
        ("vgg-d", {"C": 138357544}),
        ("alexnet-towers", {"C": 60522856}),
        ("overfeat", {"C": 111317864}),
        ("vgg-b", {"C": 133047848}),
        ("vgg-e", {"C": 143667240}),
        ("vgg-bn", {"C": 132879720}),
        ("googlenet", {"C": 16708040}),
        ("googlenet-bn", {"C": 16731144}),
        ("nin-bn", {"C": 8655336}),
        ("squeezenet", {"C": 1248424}),
        ("stylegan2-pytorch", {"G": 16726688 + 2101248, "D": 30021249 - 2049, "D_logit": 2049}),
    ],
)
def test_networks_have_the_published_parameters(ganglion, flags, counts):
    result = ganglion.json("plan", "--cfg", *flags.split(), "--device=cuda", "--json")
    assert result["parameters"].items() >= counts.items()


@pytest.mark.parametrize(
    ("flags", "nearest"),
    [
        ("pix2pix --resolution=640x384", "512x512"),
        ("pix2pix --netG=unet_128 --resolution=500x250", "512x256"),
        ("cyclegan --resolution=255x129", "256x128"),
        ("cyclegan --resolution=16", "24x24"),
        ("lightweight --resolution=300x200", "256"),
        ("alexnet --resolution=28", "63x63"),
        ("vgg-a --resolution=28x40", "32x40"),
        ("overfeat --resolution=70 --width=2", "71x71"),
        ("googlenet --resolution=30 --width=2", "31x31"),
        ("squeezenet --resolution=34 --width=2", "35x35"),
        ("stylegan2-pytorch --resolution=4", "8"),
    ],
)
def test_an_impossible_size_is_given_the_nearest_that_works(ganglion, flags, nearest):
    words = ["plan", "--cfg", *flags.split(), "--device=cuda"]
    ganglion.refuses(*words, saying=f"--resolution={nearest}", status=2)
    ganglion(*words, f"--resolution={nearest}")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("pix2pix --load_size=200", "no room for a crop"),
        ("cyclegan --input_nc=1", "--lambda-identity=0"),
        ("lightweight --fmap_max=12", "such as 16"),
        ("lightweight --aug_types=[color,blur]", "not 'blur'"),
        ("lightweight --attn_res_layers=[32,48]", "not '48'"),
        ("lightweight --greyscale --transparent", "disagree"),
        ("lightweight --dual-contrast-loss --disc-output-size=5", "--disc-output-size=1"),
        ("stylegan2-pytorch --cl-reg --transparent", "needs 3 channels"),
        ("stylegan2-pytorch --attn-layers=[1,x]", "not 'x'"),
        ("stylegan2-pytorch --aug-prob=1.5", "from 0 to 1"),
        ("alexnet-bn --batchSize=1", "--batch=2"),
        ("googlenet-bn --batchSize=1 --resolution=32", "--batch=2"),
        ("vgg-a --imageSize=200", "no room for a crop"),
        ("vgg-a --mean=0.5,0.5", "3 with commas"),
        ("vgg-a --std=0", "above 0"),
        ("resnet", "|squeezenet, not 'resnet'"),
    ],
)
def test_flags_that_cannot_work_are_refused(ganglion, flags, saying):
    ganglion.refuses("plan", "--cfg", *flags.split(), saying=saying, status=2)
