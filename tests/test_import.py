"""`import` tells the model from another trainer's file, and gives that trainer's pictures."""

import re

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from harness import REFERENCE
from runs import TICK
from tiny_models import CLASSIFIER_SIDES
from torch_files import legacy_bytes, module, pkl_bytes, safetensors_bytes, zip_bytes


def expect_same_picture(ours, theirs):
    """Rounding to bytes may move a pixel by one."""
    a, b = (np.asarray(Image.open(path), int) for path in (ours, theirs))
    assert a.shape == b.shape
    assert np.abs(a - b).max() <= 1


@pytest.mark.parametrize("cfg", ["stylegan2", "stylegan3-r"])
def test_a_pickle_gives_the_originals_pictures(ganglion, tmp_path, cfg):
    theirs, network = REFERENCE / "import" / cfg, tmp_path / "network.h5"
    ganglion("import", theirs / "network.pkl", network)
    ganglion("generate", f"--network={network}", "--seeds=0-3", "--trunc=0.7", "--outdir", tmp_path)
    for seed in range(4):
        expect_same_picture(tmp_path / f"seed{seed:04}.png", theirs / f"seed{seed:04}.png")


@pytest.mark.parametrize("name", ["latest_net_G.pth", "old_net_G.pth"])
def test_a_pth_gives_the_originals_picture(ganglion, tmp_path, name):
    theirs, network = REFERENCE / "import/cyclegan", tmp_path / "network.h5"
    ganglion("import", theirs / name, network, *(theirs / "flags").read_text().split())
    ganglion("translate", f"--network={network}", f"--input={theirs}", f"--outdir={tmp_path}")
    expect_same_picture(tmp_path / "input.png", theirs / "expected.png")


@pytest.fixture
def weights(ganglion, trained, tmp_path):
    def export(network):
        ganglion("export", network, tmp_path / "exported.safetensors")
        return load_file(tmp_path / "exported.safetensors")

    return lambda source: export(trained(source)[0] if isinstance(source, str) else source)


def under(tensors, network):
    prefix = f"{network}."
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}


def as_stylegan(tensors, attributes=None):
    networks = {name: under(tensors, name) for name in ("G", "D", "G_ema")}
    return pkl_bytes({k: module(v, under(attributes or {}, k)) for k, v in networks.items()})


def as_lightweight(tensors):
    again = {f"D_aug.D.{name}": x for name, x in under(tensors, "D").items()}
    theirs = {name.replace("G_ema.", "GE."): x for name, x in tensors.items()}
    return zip_bytes({"GAN": theirs | again, "version": "1.2.1", "G_scaler": {}})


def as_stylegan2_pytorch(tensors):
    names = {"G.mapping": "S", "G_ema.mapping": "SE", "G_ema": "GE", "D_logit": "D.to_logit"}
    theirs = {
        re.sub(f"^({'|'.join(names)})", lambda m: names[m[0]], k): x for k, x in tensors.items()
    }
    again = {f"D_cl.net.net.{name}": x for name, x in under(theirs, "D").items()}
    return zip_bytes({"GAN": theirs | again, "version": "1.9.0"})


# The model, the file as its original would write it, the networks in that, and what it cannot tell.
FOREIGN = [
    ("stylegan2", "net.pkl", as_stylegan, "G D G_ema", ""),
    ("stylegan3-t", "net.safetensors", safetensors_bytes, "G D G_ema", ""),
    ("stylegan3-r", "net.pkl", as_stylegan, "G D G_ema", ""),
    ("lightweight", "model_3.pt", as_lightweight, "G D G_ema", ""),
    ("lightweight-options", "model_4.pt", as_lightweight, "G D G_ema", ""),
    ("stylegan2-pytorch", "model_0.pt", as_stylegan2_pytorch, "G D G_ema D_logit D_cl", ""),
    ("pix2pix", "latest_net_G.pth", lambda x: zip_bytes(under(x, "G")), "G", ""),
    ("pix2pix", "latest_net_D.pth", lambda x: zip_bytes(under(x, "D")), "D", ""),
    ("cyclegan", "20_net_G_B.pth", lambda x: legacy_bytes(under(x, "G_B")), "G_B", ""),
    ("alexnet-bn", "a.pth", lambda x: zip_bytes(under(x, "C")), "C", "--resolution=64"),
    ("vgg-a", "vgg11.pth", lambda x: zip_bytes(under(x, "C")), "C", "--resolution=32"),
    *(
        (
            cfg,
            "net.pth",
            lambda x: zip_bytes(under(x, "C")),
            "C",
            f"--resolution={CLASSIFIER_SIDES[cfg]}",
        )
        for cfg in CLASSIFIER_SIDES
    ),
]


@pytest.mark.parametrize("case", FOREIGN, ids=[f"{case[0]}-{case[1]}" for case in FOREIGN])
def test_every_family_is_told_from_its_tensors(ganglion, weights, tmp_path, case):
    cfg, name, write, networks, flags = case
    tensors = weights(cfg)
    (tmp_path / name).write_bytes(write(tensors))
    said = ganglion("import", tmp_path / name, tmp_path / "out.h5", *flags.split()).stdout
    assert f"{cfg.removesuffix('-options')} at" in said
    expected = {k: x for k, x in tensors.items() if k.split(".")[0] in networks.split()}
    np.testing.assert_equal(weights(tmp_path / "out.h5"), expected)


def test_a_file_that_is_not_quite_the_model_is_refused(ganglion, weights, tmp_path):
    tensors, path = under(weights("cyclegan"), "G_A"), tmp_path / "latest_net_G.pth"
    lacking = {name: x for name, x in tensors.items() if name != "model.4.bias"}
    for contents, flags, saying in [
        (lacking, [], "lacks the tensor G_A.model.4.bias"),
        (tensors | {"extra": np.ones(2, "f4")}, [], "no tensor G_A.extra"),
        (tensors, ["--ngf=8"], "where the model has [8"),
        (tensors, ["--cfg=vgg-a"], "not --cfg=vgg-a"),
    ]:
        path.write_bytes(zip_bytes(contents))
        ganglion.refuses("import", path, tmp_path / "out.h5", *flags, saying=saying)
        assert not list(tmp_path.glob("out*"))


def test_other_stylegan_architectures_are_named(ganglion, weights, tmp_path):
    tensors, path = weights("stylegan2"), tmp_path / "net.pkl"
    words = ["import", path, tmp_path / "out.h5"]
    path.write_bytes(as_stylegan(tensors, {"G_ema.synthesis.b4.architecture": "resnet"}))
    ganglion.refuses(*words, saying="architecture is resnet")

    path.write_bytes(as_stylegan(tensors, {"D.b4.architecture": "orig"}))
    assert ganglion(*words).stderr.count("Only the generator is taken") == 1
    assert not under(weights(tmp_path / "out.h5"), "D")


def test_a_run_resumes_straight_from_a_pickle(run, weights, tmp_path):
    run.train(TICK)
    tensors = weights(run.folder)
    (tmp_path / "net.pkl").write_bytes(as_stylegan(tensors))
    run.folder = tmp_path / "resumed"
    run.train(TICK, f"--resume={tmp_path / 'net.pkl'}", "--kimg=0", ranks=2)
    np.testing.assert_equal(weights(run.folder), tensors)
