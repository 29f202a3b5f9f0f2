"""Weights in other layouts, wrapped or with other settings give the same pictures, or a reason."""

import argparse
import collections
import pathlib
import re

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from harness import REFERENCE
from test_import import as_stylegan, expect_same_picture, under
from torch_files import Object, module, pkl_bytes, tensorflow_network, zip_bytes

STYLEGAN, CYCLEGAN = REFERENCE / "import/stylegan2", REFERENCE / "import/cyclegan"
BINOMIAL = np.outer([1, 3, 3, 1], [1, 3, 3, 1]).astype("f4") / 64


def tensors_of(ganglion, path, folder):
    ganglion("export", path, folder / "tensors.safetensors")
    return load_file(folder / "tensors.safetensors")


@pytest.fixture(scope="module")
def stylegan(ganglion, tmp_path_factory):
    return tensors_of(ganglion, STYLEGAN / "network.pkl", tmp_path_factory.mktemp("stylegan"))


@pytest.fixture(scope="module")
def resnet(ganglion, tmp_path_factory):
    tensors = tensors_of(ganglion, CYCLEGAN / "latest_net_G.pth", tmp_path_factory.mktemp("resnet"))
    return under(tensors, "G_A")


@pytest.fixture
def save(tmp_path):
    def write(data, name="network.pkl"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def expect_the_originals_pictures(ganglion, path, **how):
    flags = f"--network={path}", "--seeds=0-1", "--trunc=0.7", f"--outdir={path.parent}"
    ganglion("generate", *flags, **how)
    for name in ("seed0000.png", "seed0001.png"):
        expect_same_picture(path.parent / name, STYLEGAN / name)


def expect_same_tensors(found, expected):
    """Scaling, or adding and taking away 1, rounds the last bit."""
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, 1e-6, 1e-6, err_msg=name)


def noise_index(side, conv):
    return 2 * int(np.log2(side)) - 5 + conv


def tensorflow_variable(name, x):
    block = re.fullmatch(r"(synthesis\.)?b(\d+)\.(\w+)\.?(.*)", name)
    if name.endswith("weight"):
        x = x.T if x.ndim == 2 else x.transpose(2, 3, 1, 0)
    if not block:
        return name.replace("mapping.fc", "mapping.Dense").replace(".w", "/w").replace(
            ".b", "/b"
        ), x
    generator, side, layer, own = block[1] or "", int(block[2]), block[3], block[4]
    if layer == "const":
        return "synthesis.4x4/Const/const", x[None]
    if own == "noise_const":
        return f"synthesis.noise{noise_index(side, int(layer[-1]))}", x[None, None]
    if layer == "out":
        return f"Output/{own}", x
    names = {"torgb": "ToRGB", "fromrgb": "FromRGB", "fc": "Dense0"}
    names |= {"conv0": "Conv0_up"} if generator else {"conv1": "Conv1_down"}
    layer = "Conv" if side == 4 and "conv" in layer else names.get(layer, layer.title())
    x = x[::-1, ::-1] if (layer, own) == ("Conv0_up", "weight") else x
    x = x - 1 if own == "affine.bias" else x
    return f"{generator}{side}x{side}/{layer}/{own.replace('affine.', 'mod_')}", x


def as_tensorflow(tensors, network, arguments=None, **more):
    own = under(tensors, network)
    top = {"dlatent_avg": own.pop("mapping.w_avg"), "lod": np.float32(0)} if network != "D" else {}
    variables = dict(tensorflow_variable(*item) for item in own.items()) | more
    if network == "D":
        return tensorflow_network(variables, arguments)
    parts = {part: tensorflow_network(under(variables, part)) for part in ("mapping", "synthesis")}
    return tensorflow_network(top, arguments, **parts)


@pytest.mark.parametrize("protocol", [3, 5])
def test_a_tensorflow_pickle_is_read_whole(ganglion, stylegan, save, tmp_path, protocol):
    networks = tuple(as_tensorflow(stylegan, name) for name in ("G", "D", "G_ema"))
    path = save(pkl_bytes(networks, protocol))
    expect_same_tensors(tensors_of(ganglion, path, tmp_path), stylegan)


def test_a_lone_tensorflow_network_keeps_its_settings(ganglion, stylegan, save):
    faster = {k: x / 4 if "mapping.fc" in k else x for k, x in stylegan.items()}
    arguments = {"mapping_lrmul": 0.04, "truncation_psi": 0.5, "resample_kernel": [1, 3, 3, 1]}
    path = save(pkl_bytes(as_tensorflow(faster, "G_ema", arguments)))
    expect_the_originals_pictures(ganglion, path, ranks=3)

    for arguments, more, saying in [
        ({"nonlinearity": "relu"}, {}, "nonlinearity is relu"),
        ({"min_h": 5}, {}, "min_h=5"),
        ({}, {"mapping.LabelConcat/weight": BINOMIAL}, "LabelConcat"),
        ({}, {"synthesis.4x4/Conv/StyleMod/weight": BINOMIAL}, "first StyleGAN"),
    ]:
        path = save(pkl_bytes(as_tensorflow(stylegan, "G", arguments, **more)))
        ganglion.refuses("import", path, path.with_suffix(".h5"), saying=saying)


def as_rosinality_generator(tensors):
    inside = {"weight": "conv.weight", "noise_strength": "noise.weight", "bias": "activate.bias"}
    theirs = {"input.input": tensors["synthesis.b4.const"][None]}
    theirs["convs.0.conv.blur.kernel"] = theirs["to_rgbs.0.upsample.kernel"] = 4 * BINOMIAL
    for name, x in tensors.items():
        if found := re.fullmatch(r"mapping\.fc(\d+)\.(.*)", name):
            theirs[f"style.{int(found[1]) + 1}.{found[2]}"] = x
        elif found := re.fullmatch(r"synthesis\.b(\d+)\.(?:conv(.)|torgb)\.(.*)", name):
            index, own = noise_index(int(found[1]), int(found[2] or 1)), found[3]
            layer = f"convs.{index - 1}" if index else "conv1"
            if not found[2]:
                layer = f"to_rgbs.{index // 2 - 1}" if index else "to_rgb1"
            if own == "noise_const":
                theirs[f"noises.noise_{index}"] = x[None, None]
            elif own == "bias" and not found[2]:
                theirs[f"{layer}.bias"] = x[None, :, None, None]
            else:
                x = x[None] if own in ("weight", "noise_strength") else x
                theirs[f"{layer}.{inside.get(own, own.replace('affine', 'conv.modulation'))}"] = x
    return theirs


def as_rosinality_discriminator(tensors):
    top = max(int(name.split(".")[0][1:]) for name in tensors)
    ends = {"fromrgb": "convs.0", "conv": "final_conv"}
    theirs = {"convs.1.skip.0.kernel": BINOMIAL}
    for name, x in tensors.items():
        block, layer, own = name.split(".")
        index = int(np.log2(top / int(block[1:]))) + 1
        step = (layer in ("conv1", "skip")) + (own == "bias")
        inner = f"convs.{index}." + {"conv0": "conv1", "conv1": "conv2"}.get(layer, layer)
        dense = {"fc": "final_linear.0", "out": "final_linear.1"}
        theirs[f"{dense.get(layer, f'{ends.get(layer, inner)}.{step}')}.{own}"] = x
    return theirs


def test_rosinalitys_checkpoint_is_read_whole(ganglion, stylegan, save, tmp_path):
    contents = {
        key.lower(): as_rosinality_generator(under(stylegan, key)) for key in ("G", "G_ema")
    }
    contents["d"] = as_rosinality_discriminator(under(stylegan, "D"))
    contents |= {"args": argparse.Namespace(size=32), "g_optim": {"state": {0: {"m": BINOMIAL}}}}
    found = tensors_of(ganglion, save(zip_bytes(contents), "010000.pt"), tmp_path)
    means = {name: found[name] for name in ("G.mapping.w_avg", "G_ema.mapping.w_avg")}
    expect_same_tensors(found, stylegan | means)

    # It has no mean latent. Ours is within four standard errors of 1024 samples.
    layers = under(stylegan, "G_ema.mapping")
    w = np.random.default_rng(0).normal(size=(20000, layers["fc0.weight"].shape[1]))
    w /= np.sqrt((w * w).mean(1, keepdims=True))
    for i in range(len(layers) // 2):
        w = w @ layers[f"fc{i}.weight"].T / np.sqrt(w.shape[1]) + layers[f"fc{i}.bias"]
        w = np.maximum(w, 0.2 * w) * 0.01 * np.sqrt(2)
    assert (abs(means["G_ema.mapping.w_avg"] - w.mean(0)) < w.std(0) / 8).all()


def test_an_encoders_file_gives_its_decoder_and_mean_latent(ganglion, stylegan, save):
    decoder = as_rosinality_generator(under(stylegan, "G_ema"))
    weights = {f"decoder.{name}": x for name, x in decoder.items()} | {"encoder.weight": BINOMIAL}
    mean = np.tile(stylegan["G_ema.mapping.w_avg"], (6, 1))
    path = save(zip_bytes({"state_dict": weights, "latent_avg": mean}), "e4e.pt")
    expect_the_originals_pictures(ganglion, path)


def test_a_pickles_settings_are_followed(ganglion, stylegan, save, tmp_path):
    slower = {k: x * 5 if "G_ema.mapping.fc1" in k else x for k, x in stylegan.items()}
    settings = {"G_ema.mapping.fc1.bias_gain": 0.002, "G.synthesis.b8.conv0.use_noise": False}
    settings["G._init_kwargs"] = {"num_fp16_res": 4, "mapping_kwargs": {"w_avg_beta": 0.995}}
    silent = {"G.synthesis.b8.conv0.noise_strength": 0}
    found = tensors_of(ganglion, save(as_stylegan(slower, settings)), tmp_path)
    expect_same_tensors(found, stylegan | silent)


def test_any_other_setting_is_named(ganglion, stylegan, save, tmp_path):
    clamps = {"G.synthesis.b4.conv1.conv_clamp": 256, "G.synthesis.b8.conv1.conv_clamp": 8}
    for tensors, settings, saying in [
        ({}, {"G_ema.mapping.fc0.activation": "swish"}, "fc0.activation is swish"),
        ({}, {"G.synthesis.output_scale": np.float64(0.5)}, "output_scale is 0.5"),
        ({}, {"G._init_kwargs": {"synthesis_kwargs": {"first_cutoff": 4}}}, "first_cutoff is 4"),
        ({}, {"G._init_kwargs": {"mapping_kwargs": {"attention": 1}}}, "attention=1"),
        ({}, clamps, "conv_clamp is 8"),
        ({"G.synthesis.b8.resample_filter": np.ones((4, 4), "f4")}, {}, "resample_filter"),
    ]:
        path = save(as_stylegan(stylegan | tensors, settings))
        ganglion.refuses("import", path, tmp_path / "out.h5", saying=saying)

    lone = module(under(stylegan, "G"), {"synthesis.b4.conv1.activation": "relu"})
    path = save(pkl_bytes({"saved": {"generator": lone}}))
    flags = f"--network={path}", "--seeds=0", f"--outdir={tmp_path}"
    ganglion.refuses("generate", *flags, saying="activation is relu")


def prefixed(prefix, tensors):
    return {prefix + name: x for name, x in tensors.items()}


def zeroed(tensors):
    return {name: 0 * x for name, x in tensors.items()}


BESIDE = {
    "args": argparse.Namespace(out=pathlib.PurePosixPath("runs")),
    "scheduler": {"milestones": collections.Counter({3: 1}), "best": BINOMIAL},
    "history": collections.defaultdict(list, loss=[0.5]),
}
WRAPPINGS = {
    "compiled and parallel": lambda x: prefixed("module._orig_mod.", x),
    "under a key that its names begin with": lambda x: {"model": x} | BESIDE,
    "as Lightning saves it": lambda x: {"state_dict": prefixed("netG._orig_mod.", x)} | BESIDE,
    "beside its average": lambda x: {"model": zeroed(x), "model_ema": x},
    "in a tuple": lambda x: (x, 20),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_wrapped_state_dict_is_found(ganglion, resnet, save, tmp_path, wrapping):
    found = tensors_of(ganglion, save(zip_bytes(WRAPPINGS[wrapping](resnet))), tmp_path)
    expect_same_tensors({name.split(".", 1)[1]: x for name, x in found.items()}, resnet)


def test_what_cannot_be_told_is_refused(ganglion, resnet, save, tmp_path):
    whole = Object("models.networks.ResnetGenerator", {"_modules": {}, "_parameters": resnet})
    old = {"G.initial_conv.0.weight": BINOMIAL, "G.layers.0.0.2.weight": BINOMIAL}
    for contents, saying in [
        ({"teacher": resnet, "student": resnet}, "another under student."),
        (whole, "whole models.networks.ResnetGenerator"),
        (resnet | {"attention.weight": BINOMIAL}, "no tensor G_A.attention.weight"),
        ({"GAN": old, "version": "0.21.4"}, "0.21.4"),
    ]:
        flags = f"--network={save(zip_bytes(contents))}", f"--input={CYCLEGAN}"
        ganglion.refuses("translate", *flags, f"--outdir={tmp_path}", saying=saying)


def test_a_lone_second_generator_goes_its_only_way(ganglion, resnet, save, tmp_path):
    path = save(zip_bytes(resnet), "latest_net_G_B.pth")
    ganglion("translate", f"--network={path}", f"--input={CYCLEGAN}", f"--outdir={tmp_path}")
    expect_same_picture(tmp_path / "input.png", CYCLEGAN / "expected.png")
    ganglion("export", path, tmp_path / "network.onnx")


def test_a_generator_may_change_the_number_of_channels(ganglion, resnet, save, tmp_path):
    grey = {"model.1.weight": resnet["model.1.weight"][:, :1].copy()}
    flags = f"--network={save(zip_bytes(resnet | grey))}", f"--input={CYCLEGAN}"
    ganglion("translate", *flags, f"--outdir={tmp_path}")
    assert Image.open(tmp_path / "input.png").mode == "RGB"
