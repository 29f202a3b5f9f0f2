"""ONNX Runtime reproduces what the program makes with the exported network."""

import h5py
import numpy as np
import onnxruntime
import pytest
from PIL import Image
from scipy.special import log_softmax


@pytest.fixture
def exported(ganglion, trained, tmp_path):
    def run(model, inputs, *flags):
        ganglion("export", trained(model)[0], tmp_path / "model.onnx", *flags)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
        feed = {port.name: inputs(port).astype(np.float32) for port in session.get_inputs()}
        return session.run(None, feed)[0]

    return run


def expect_pictures(images, black, folder):
    ours = np.stack([Image.open(path) for path in sorted(folder.iterdir())]).astype(int)
    theirs = np.clip((images - black) / (1 - black) * 255, 0, 255).transpose(0, 2, 3, 1)
    assert np.abs(ours[0] - ours[1]).max() > 8, "the pictures are too plain to prove anything"
    assert np.abs(theirs - ours).max() < 1.01


@pytest.mark.parametrize(
    ("model", "black", "flags"),
    [
        ("stylegan2", -1, ["--trunc=0.7"]),
        ("stylegan3-t", -1, []),
        ("stylegan3-r", -1, []),
        ("r3gan", -1, []),
        ("lightweight", 0, []),
        ("stylegan2-pytorch", 0, ["--noise-mode=const"]),
    ],
)
def test_a_generator_draws_the_same(ganglion, trained, exported, tmp_path, model, black, flags):
    def inputs(port):
        if port.name == "label":
            return np.eye(3)[[2, 2, 2]]
        return np.stack([np.random.RandomState(seed).randn(port.shape[1]) for seed in range(3)])

    where = f"--network={trained(model)[0]}", f"--outdir={tmp_path / 'out'}"
    ganglion("generate", *where, "--seeds=0-2", "--class=2", *flags)
    expect_pictures(exported(model, inputs, *flags), black, tmp_path / "out")


@pytest.mark.parametrize(("model", "direction"), [("pix2pix", "AtoB"), ("cyclegan", "BtoA")])
def test_a_translator_draws_the_same(ganglion, trained, exported, tmp_path, model, direction):
    run, data = trained(model)
    folder = data.parent / "pictures/A"
    flags = "--eval", f"--direction={direction}"
    ganglion(
        "translate", f"--network={run}", f"--input={folder}", f"--outdir={tmp_path / 'out'}", *flags
    )
    pictures = np.stack([Image.open(path) for path in sorted(folder.iterdir())])
    images = exported(model, lambda _: pictures.transpose(0, 3, 1, 2) / 127.5 - 1, *flags)
    expect_pictures(images, -1, tmp_path / "out")


@pytest.mark.parametrize("model", ["alexnet-bn", "vgg-a", "googlenet", "squeezenet"])
def test_a_classifier_scores_the_same(ganglion, trained, exported, model):
    run, data = trained(model)
    with h5py.File(data) as file:
        pictures, labels = file["images"][:], file["labels"][:]
    logits = exported(model, lambda _: pictures.transpose(0, 3, 1, 2) / 255)
    ours = ganglion.json("eval", f"--network={run}", f"--data={data}", ranks=2)
    assert np.median(logits.std(0)) > 0.01
    assert ours["top1"] == pytest.approx((logits.argmax(1) == labels).mean())
    loss = -log_softmax(logits, 1)[np.arange(len(labels)), labels].mean()
    assert ours["loss"] == pytest.approx(loss, rel=1e-4)
