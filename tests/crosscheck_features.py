"""Compares the full-sized feature networks with PyTorch's. No part of the suite, since it needs
torch, torchvision and transformers, and fetches facebook/dinov2-small.

    python tests/crosscheck_features.py
"""

import tempfile
import types
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file
from transformers import Dinov2Model

from feature_nets import dinov2_input, tensorflow_resize
from harness import BUILD, Program, write_pictures

ganglion = Program(BUILD / "ganglion")


def ours(folder, metric, weights):
    data, out = folder / "data.h5", folder / "features.safetensors"
    flags = [f"--metrics={metric}", f"--metric-weights={weights}", "--metric-cache=none"]
    ganglion("eval", f"--data={data}", f"--images={data}", f"--features={out}", *flags)
    return load_file(out)["real"]


def as_batch(pictures):
    return torch.tensor(pictures, dtype=torch.float32).permute(0, 3, 1, 2)


def inception(pictures, path):
    """torchvision's network with random weights, and the pools of the 2015 graph."""
    net = torchvision.models.Inception3(1008, aux_logits=False, init_weights=False).eval()
    net.fc = torch.nn.Identity()
    for name, tensor in net.state_dict().items():
        if name.endswith("conv.weight"):
            torch.nn.init.kaiming_normal_(tensor)
        elif tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)
    torch.save(net.state_dict(), path, _use_new_zipfile_serialization=False)

    def pool(x, **window):
        if x.shape[1] == 2048:
            return F.max_pool2d(x, **window)
        return F.avg_pool2d(x, count_include_pad=False, **window)

    torchvision.models.inception.F = types.SimpleNamespace(**{**vars(F), "avg_pool2d": pool})
    return net(as_batch((tensorflow_resize(pictures, 299) - 128) / 128))


def dinov2(pictures, offset):
    """transformers drops the authors' offset of 0.1 from the position embeddings' scale."""
    net = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    if offset:
        stored = net.embeddings.position_embeddings
        grid = stored[:, 1:].reshape(1, 37, 37, -1).permute(0, 3, 1, 2)
        grid = F.interpolate(grid, scale_factor=16.1 / 37, mode="bicubic")
        stored.data = torch.cat([stored[:, :1], grid.flatten(2).transpose(1, 2)], 1)
    return net(as_batch(dinov2_input(pictures))).pooler_output


def error(found, expected):
    return np.abs(found - expected.numpy()).max() / expected.abs().max().item()


def main(folder):
    write_pictures(folder / "pictures", 5, (83, 61), 3, 0, 0)
    ganglion("pack", folder / "pictures", folder / "data.h5")
    pictures = np.stack([Image.open(path) for path in sorted((folder / "pictures").iterdir())])

    expected = inception(pictures, folder / "inception.pth")
    errors = {"Inception": error(ours(folder, "fid", folder / "inception.pth"), expected)}
    found = ours(folder, "fd_dinov2", hf_hub_download("facebook/dinov2-small", "model.safetensors"))
    errors["DINOv2"] = error(found, dinov2(pictures, offset=True))
    for name, value in errors.items():
        print(f"{name}: the largest error is {value:.1e} of the largest feature")
    print(f"DINOv2, against no offset: {error(found, dinov2(pictures, offset=False)):.1e}")
    assert max(errors.values()) < 1e-4


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        main(Path(scratch))
