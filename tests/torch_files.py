"""Writes PyTorch's three containers and safetensors without PyTorch, for tests and as fuzz seeds.

python tests/torch_files.py FOLDER    writes FOLDER/pickle/* and FOLDER/safetensors/*
"""

import io
import json
import pickle
import struct
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np

STORAGES = {"float32": "Float", "float64": "Double", "float16": "Half", "int64": "Long"}
DTYPES = {"float32": "F32", "float64": "F64", "float16": "F16", "int64": "I64"}


class Global:
    def __init__(self, name):
        self.module, _, self.name = name.rpartition(".")


class Call:
    def __init__(self, name, *arguments):
        self.callee, self.arguments = Global(name), arguments


class Object(Call):
    """An instance of a class, with its attributes."""

    def __init__(self, name, state):
        super().__init__(name)
        self.state = state


class Plain:
    """A NumPy array that stays one."""

    def __init__(self, array):
        self.array = array


class Storage:
    def __init__(self, array):
        self.array = array


class Pickler(pickle._Pickler):
    """Names functions that need not exist, and stores arrays as PyTorch stores tensors."""

    def __init__(self, file, protocol, embed=False, legacy=False):
        super().__init__(file, protocol)
        self.embed, self.legacy, self.storages = embed, legacy, []

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        self.storages.append(value.array)
        kind = Global(f"torch.{STORAGES[value.array.dtype.name]}Storage")
        reference = ("storage", kind, str(len(self.storages) - 1), "cuda:0", value.array.size)
        return (*reference, None) if self.legacy else reference

    def tensor(self, array):
        storage = Storage(array.ravel(order="K"))  # keeps the array's own order of axes
        if self.embed:
            storage = Call("torch.storage._load_from_bytes", legacy_bytes(storage))
        strides = tuple(stride // array.itemsize for stride in array.strides)
        rebuild = "torch._utils._rebuild_tensor_v2"
        return Call(rebuild, storage, 0, array.shape, strides, False, OrderedDict())

    def save(self, value, save_persistent_id=True):
        if isinstance(value, np.ndarray):
            value = self.tensor(value)
        if isinstance(value, Plain):
            super().save(value.array)
        elif isinstance(value, Object):
            self.save(value.callee)
            self.write(pickle.EMPTY_TUPLE + pickle.NEWOBJ)
            self.save(value.state)
            self.write(pickle.BUILD)
        elif isinstance(value, Global):
            self.write(f"c{value.module}\n{value.name}\n".encode())
        elif isinstance(value, Call):
            self.save(value.callee)
            self.save(value.arguments)
            self.write(pickle.REDUCE)
        else:
            super().save(value, save_persistent_id)


def legacy_bytes(contents):
    file = io.BytesIO()
    for header in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}):
        pickle.dump(header, file, 2)
    pickler = Pickler(file, 2, legacy=True)
    pickler.dump(contents)
    pickle.dump([str(key) for key in range(len(pickler.storages))], file, 2)
    for array in pickler.storages:
        file.write(struct.pack("<q", array.size) + array.tobytes())
    return file.getvalue()


def zip_bytes(contents, folder="archive"):
    data, file = io.BytesIO(), io.BytesIO()
    pickler = Pickler(data, 2)
    pickler.dump(contents)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(f"{folder}/data.pkl", data.getvalue())
        archive.writestr(f"{folder}/byteorder", "little")
        for key, array in enumerate(pickler.storages):
            archive.writestr(f"{folder}/data/{key}", array.tobytes())
    return file.getvalue()


def pkl_bytes(contents, protocol=4):
    file = io.BytesIO()
    Pickler(file, protocol, embed=True).dump(contents)
    return file.getvalue()


def module(tensors, attributes=None):
    """A StyleGAN module. The names of tensors and attributes reach into submodules by dots."""
    attributes = attributes or {}

    def below(named, prefix):
        return {k.removeprefix(prefix): v for k, v in named.items() if k.startswith(prefix)}

    children = dict.fromkeys(name.split(".")[0] for name in [*tensors, *attributes] if "." in name)
    state = {name: value for name, value in attributes.items() if "." not in name}
    state["_parameters"] = OrderedDict((k, v) for k, v in tensors.items() if "." not in k)
    state["_buffers"] = {"absent": None}
    state["_modules"] = {
        child: module(below(tensors, f"{child}."), below(attributes, f"{child}."))
        for child in children
    }
    fields = {"type": "class", "version": 6, "module_src": "raise SystemExit", "state": state}
    return Call("torch_utils.persistence._reconstruct_persistent_obj", fields)


def tensorflow_network(variables, arguments=None, **components):
    state = {"version": 4, "static_kwargs": arguments or {}, "components": components}
    state["variables"] = [(name, Plain(array)) for name, array in variables.items()]
    return Object("dnnlib.tflib.network.Network", state)


def safetensors_bytes(tensors):
    header, body = {"__metadata__": {"format": "pt"}}, b""
    for name, array in tensors.items():
        offsets = [len(body), len(body) + array.nbytes]
        dtype = DTYPES[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        body += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body


def write_seeds(folder):
    tensors = {
        "synthesis.b4.weight": np.arange(24, dtype="f4").reshape(2, 3, 4).transpose(0, 2, 1),
        "bias": np.ones(3, "f2"),
        "count": np.array(7),
    }
    network = {"G": module(tensors, {"synthesis.b4.architecture": "skip", "gain": 0.5})}
    kernel, vector = np.ones((3, 3, 2, 2), "f4"), np.ones(2, "f4")
    dense = {"weight": np.ones((2, 2), "f4"), "bias": vector}
    tensorflow = tensorflow_network(
        {"dlatent_avg": vector, "lod": np.float32(0)},
        {"resample_kernel": [1, 3, 3, 1], "mapping_lrmul": np.float64(0.1)},
        mapping=tensorflow_network({f"Dense0/{name}": x for name, x in dense.items()}),
        synthesis=tensorflow_network(
            {"4x4/Const/const": kernel[:1], "8x8/Conv0_up/weight": kernel.T, "noise0": kernel}
        ),
    )
    rosinality = {f"module.style.1.{name}": x for name, x in dense.items()} | {
        "input.input": kernel[:1],
        "conv1.activate.bias": vector,
        "to_rgbs.0.upsample.kernel": kernel,
    }
    arguments = Object("argparse.Namespace", {"lr_mlp": 0.1})
    stylegan = module(
        {"synthesis.b4.const": kernel[0], "synthesis.b4.conv1.bias": vector}
        | {f"mapping.fc0.{name}": x for name, x in dense.items()},
        {"mapping.fc0.bias_gain": 0.1, "_init_kwargs": {"block_kwargs": {"conv_clamp": 256}}},
    )
    marks = [
        "G.synthesis.input.freqs",
        "GAN.GE.initial_conv.0.weight",
        "GAN.G.blocks.0.to_style1.weight",
        "G.Model.MainLayers.0.Layers.0.Basis",
        "state_dict.netG_A.model.1.weight",
        "ema.model.model.0.weight",
        "features.0.weight",
    ]
    mapping = {f"G.mapping.fc0.{name}": x for name, x in dense.items()}
    seeds = {f"pickle/{mark}": legacy_bytes({mark: kernel} | mapping) for mark in marks} | {
        "pickle/tensorflow4": pkl_bytes((tensorflow,) * 3, 4),
        "pickle/tensorflow5": pkl_bytes(tensorflow, 5),
        "pickle/rosinality": legacy_bytes(
            {"g_ema": rosinality, "latent_avg": vector, "args": arguments}
        ),
        "pickle/stylegan": pkl_bytes({"G_ema": stylegan, "D": module({"b4.conv.weight": kernel})}),
        "pickle/zip": zip_bytes(OrderedDict(tensors)),
        "pickle/legacy": legacy_bytes(OrderedDict(tensors)),
        "pickle/protocol3": pkl_bytes(network, 3),
        "pickle/protocol4": pkl_bytes(network, 4),
        "safetensors/plain": safetensors_bytes(tensors),
    }
    for name, data in seeds.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
