"""Exports in the originals' layouts. crosscheck_originals.py has those programs open them."""

import json
import pickletools
import zipfile

import numpy as np
import pytest

from harness import REFERENCE
from test_weight_layouts import tensors_of

EXPORTS = [
    ("stylegan3-r", "network.pkl", "G D G_ema"),
    ("r3gan", "network.pkl", "G D G_ema"),
    ("lightweight", "model_1.pt", "G D G_ema"),
    ("pix2pix", "latest_net_G.pth", "G"),
    ("cyclegan", "latest_net_G.pth", "G_A"),
    ("cyclegan", "latest_net_D_B.pth", "D_B"),
    ("alexnet-bn", "network.pth", "C"),
]


@pytest.mark.parametrize(("cfg", "name", "networks"), EXPORTS)
def test_an_export_comes_back_whole_and_without_flags(
    ganglion, trained, tmp_path, cfg, name, networks
):
    run, data = trained(cfg)
    ganglion("export", run, tmp_path / name)
    assert str(data.parent).encode() not in (tmp_path / name).read_bytes()
    assert cfg in ganglion("import", tmp_path / name, tmp_path / "again.h5").stdout
    tensors = tensors_of(ganglion, run, tmp_path)
    expected = {k: x for k, x in tensors.items() if k.split(".")[0] in networks.split()}
    np.testing.assert_equal(tensors_of(ganglion, tmp_path / "again.h5", tmp_path), expected)


def texts_in(path):
    with zipfile.ZipFile(path) as archive:
        data = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    return {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}


def test_a_checkpoint_has_the_originals_names_and_config(ganglion, tmp_path):
    theirs, ours = REFERENCE / "import/stylegan2-pytorch/model_3.pt", tmp_path / "a/model_3.pt"
    ganglion("export", theirs, ours)
    names = [
        {t for t in texts_in(x) if t.endswith(("weight", "bias", ".f"))} for x in (ours, theirs)
    ]
    assert names[0] == names[1]
    config = [json.loads(x.with_name(".config.json").read_text()) for x in (ours, theirs)]
    assert config[0].items() >= config[1].items()


def test_a_pkl_names_classes_and_holds_no_source(ganglion, tmp_path):
    ganglion("export", REFERENCE / "import/stylegan2/network.pkl", tmp_path / "network.pkl")
    steps = pickletools.genops((tmp_path / "network.pkl").read_bytes())
    texts = {text for _, text, _ in steps if isinstance(text, str)}
    assert "training.networks_stylegan2 Generator" in texts
    assert not [text for text in texts if "\n" in text]


@pytest.mark.parametrize(
    ("source", "name"), [("stylegan2/network.pkl", "a.pkl"), ("cyclegan/latest_net_G.pth", "a.pth")]
)
def test_an_export_replaces_only_an_export(ganglion, tmp_path, source, name):
    source, out = REFERENCE / "import" / source, tmp_path / name
    out.write_bytes(source.read_bytes())
    ganglion.refuses("export", source, out, saying="--force")
    assert out.read_bytes() == source.read_bytes()
    ganglion("export", source, out, "--force")
    ganglion("export", source, out)
    ganglion.refuses("export", out, out, "--force", saying="is an input")


def test_another_models_config_stays(ganglion, trained, tmp_path):
    (tmp_path / ".config.json").write_text('{"image_size": 1024}')
    words = "export", trained("lightweight")[0], tmp_path / "model_1.pt"
    ganglion.refuses(*words, saying="describes another model")
    assert [path.name for path in tmp_path.iterdir()] == [".config.json"]
    ganglion(*words, "--force")
    assert json.loads((tmp_path / ".config.json").read_text())["image_size"] == 64


def test_what_the_original_could_not_open_is_refused(ganglion, trained, tmp_path):
    for cfg, name, saying in [
        ("stylegan2", "a.pkl", "not 32x16"),
        ("stylegan2", "a.pth", "opens .pkl files"),
        ("pix2pix", "latest_net_G_B.pth", "_G.pth or _D.pth"),
    ]:
        ganglion.refuses("export", trained(cfg)[0], tmp_path / name, saying=saying)
    assert not list(tmp_path.iterdir())
