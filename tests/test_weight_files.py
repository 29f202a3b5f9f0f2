"""Other trainers' files are read as data, and a damaged or hostile one gets a clear message."""

import io
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
from safetensors.numpy import load_file

from torch_files import (
    Call,
    Storage,
    legacy_bytes,
    module,
    pkl_bytes,
    safetensors_bytes,
    zip_bytes,
)

KERNEL = np.arange(2 * 3 * 7 * 5, dtype="f4").reshape(2, 3, 7, 5).transpose(0, 3, 1, 2)
WEIGHTS = OrderedDict(
    [
        ("features.0.weight", KERNEL),  # stored channels-last
        ("features.0.bias", np.array([0.5, -3], "f2")),
        ("features.1.num_batches_tracked", np.array(9)),
        ("classifier.6.bias", np.array([1e-3], "f8")),
    ]
)
CONTAINERS = {
    "zip": zip_bytes,
    "zip with a name beyond ASCII": lambda weights: zip_bytes(weights, "modèle"),
    "wrapped": lambda weights: zip_bytes({"epoch": 3, "state_dict": {"module": weights}}),
    "legacy": legacy_bytes,
    "Python 2": lambda weights: legacy_bytes(
        Call("collections.OrderedDict", [list(item) for item in weights.items()])
    ),
    "modules": lambda weights: pkl_bytes({"C": module(weights)}),
    "modules, protocol 3": lambda weights: pkl_bytes({"C": module(weights)}, 3),
    "modules, protocol 5": lambda weights: pkl_bytes(
        {"C": module(weights), "kwargs": Call("numpy._core.numeric._frombuffer", bytearray(8))}, 5
    ),
    "safetensors": safetensors_bytes,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_tensors(ganglion, tmp_path, container):
    (tmp_path / "net").write_bytes(CONTAINERS[container](WEIGHTS))
    ganglion("export", tmp_path / "net", tmp_path / "out.safetensors")
    read = load_file(tmp_path / "out.safetensors")
    assert len(read) == 3
    for name, values in read.items():
        assert values.dtype == "f4"
        np.testing.assert_array_equal(values, WEIGHTS[name.removeprefix("C.")].astype("f4"))


def view(offset, shape, strides):
    storage = Storage(np.zeros(6, "f4"))
    return zip_bytes({"w": Call("torch._utils._rebuild_tensor", storage, offset, shape, strides)})


def endless():
    loop = {}
    loop["again"] = loop
    return zip_bytes(loop)


def doubling():
    tree = {}
    for _ in range(60):
        tree = {"a": tree, "b": tree}
    return zip_bytes(tree)


def torchscript():
    file = io.BytesIO(zip_bytes(WEIGHTS))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("archive/constants.pkl", b"")
    return file.getvalue()


HOSTILE = [
    (torchscript(), "pt_inception-2015-12-05"),
    (zip_bytes(WEIGHTS)[:-30], "cut short"),
    (zip_bytes(WEIGHTS).replace(np.float32(77).tobytes(), np.float32(78).tobytes()), "CRC"),
    (legacy_bytes(WEIGHTS)[:-3], "cut short"),
    (pkl_bytes({"C": module(WEIGHTS)})[:999], "cut short"),
    (safetensors_bytes(WEIGHTS)[:-1], "ends inside"),
    (view(1, (2, 3), (3, 1)), "outside its storage"),
    (view(0, (3, 3), (2**62, 2**62)), "outside its storage"),
    (view(0, (2**20, 2**20), (0, 0)), "far more than the file holds"),
    (endless(), "nests"),
    (doubling(), "nests"),
    (pkl_bytes((Call("dnnlib.tflib.network.Network"),) * 3), "no tensors"),
    (zip_bytes({"encoder.weight": KERNEL}), "such as encoder.weight"),
    (safetensors_bytes({"G.mapping.fc" + "1" * 10**6: KERNEL}), "longer names"),
    (b"<!DOCTYPE html><title>Not found</title>", "unknown kind"),
    (b"", "an empty file"),
]


@pytest.mark.parametrize(("data", "message"), HOSTILE, ids=[case[1] for case in HOSTILE])
def test_a_bad_file_is_refused(ganglion, tmp_path, data, message):
    (tmp_path / "net.pth").write_bytes(data)
    ganglion.refuses("export", tmp_path / "net.pth", tmp_path / "out.safetensors", saying=message)
    assert [path.name for path in tmp_path.iterdir()] == ["net.pth"]


def test_nothing_in_a_pickle_is_run(ganglion, tmp_path):
    path, out, ran = tmp_path / "net.pkl", tmp_path / "a.safetensors", str(tmp_path / "ran")
    for name, argument in [("os.mkdir", ran), ("subprocess.Popen", ["mkdir", ran])]:
        path.write_bytes(pkl_bytes({"C": WEIGHTS, "extra": Call(name, argument)}))
        ganglion.refuses("export", path, out, saying=name)
    path.write_bytes(pkl_bytes({"C": WEIGHTS, "extra": Call("logging.FileHandler", ran)}))
    ganglion("export", path, out)
    assert not (tmp_path / "ran").exists()
