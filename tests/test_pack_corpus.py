"""The awkward inputs of shared/images, each against what it must give."""

import json
import subprocess
import sys

import h5py
import numpy as np
from PIL import Image, ImageOps


def packed_images(path):
    """{name: pixels}, with "A/" or "B/" before the names of two-domain data; and {name: label}."""
    with h5py.File(path) as file:
        groups = {"": file} if "names" in file else {"A/": file["A"], "B/": file["B"]}
        images = {
            prefix + name: image
            for prefix, group in groups.items()
            for name, image in zip(group["names"].asstr(), group["images"][:], strict=True)
        }
        labels = zip(images, file["labels"][:].tolist(), strict=True) if "labels" in file else []
        return images, dict(labels)


def check_scenario(ganglion, corpus, scenario, out):
    outcome = scenario["outcome"]
    result = ganglion("pack", corpus / scenario["path"], out, *scenario["flags"], status=None)
    said = result.stdout + result.stderr
    if "error" in outcome or ("or_error" in outcome and result.returncode):
        assert result.returncode == 1, said
        assert all(word in result.stderr for word in outcome.get("error") or outcome["or_error"])
        assert not list(out.parent.glob(out.name + "*")), "a file was left"
        return

    assert result.returncode == 0, said
    images, labels = packed_images(out)
    assert sorted(images) == sorted(outcome["images"])
    assert labels == outcome.get("labels", {})
    for name, expected in outcome["images"].items():
        error = np.abs(images[name] - np.asarray(Image.open(corpus / expected), float)).mean()
        assert error <= outcome["tolerance"], f"{name} is off by {error}"
    assert all(name in result.stderr for name in outcome["skipped"]), said
    assert not any(name in said for name in outcome.get("silent", [])), said
    assert "ignored" not in outcome or f"Ignored {outcome['ignored']} " in said


def test_every_scenario_gives_its_expected_outcome(ganglion, shared, tmp_path):
    corpus = tmp_path / "corpus"
    subprocess.run([sys.executable, "-B", shared / "images/make_corpus.py", corpus], check=True)
    scenarios = json.loads((corpus / "expected.json").read_text())
    failures = {}
    for number, (name, scenario) in enumerate(scenarios.items()):
        try:
            check_scenario(ganglion, corpus, scenario, tmp_path / f"{number}.h5")
        except AssertionError as error:
            failures[name] = str(error)
    assert len(scenarios) >= 80
    assert not failures, json.dumps(failures, indent=1)


def rgba_by_pillow(path):
    """Pillow converts 16-bit grey by clipping, and misses a clear colour of other than 8 bits."""
    image = Image.open(path)
    bits = path.read_bytes()[24]
    clear = image.info.get("transparency")
    if image.mode == "I;16":
        grey = np.asarray(image)
        return np.dstack([grey / 257] * 3 + [255 * (grey != clear)])
    rgba = np.array(ImageOps.exif_transpose(image).convert("RGBA"), float)
    if image.mode == "L" and clear is not None:
        rgba[..., 3] = 255 * (rgba[..., 0] != clear * 255 // (2**bits - 1))
    if image.mode == "RGB" and clear is not None and bits == 16:
        rgba[..., 3] = 255 * (rgba[..., :3] != np.array(clear) >> 8).any(-1)
    return rgba


def test_pngsuite_agrees_with_pillow(ganglion, shared, tmp_path):
    folder = shared / "images/pngsuite"
    flags = "--resolution=40", "--transform=pad", "--channels=4"
    ganglion("pack", folder, tmp_path / "out.h5", *flags)
    images, _ = packed_images(tmp_path / "out.h5")
    assert len(images) == 161
    for name, padded in images.items():
        expected = rgba_by_pillow(folder / name)
        height, width = expected.shape[:2]
        ours = padded[(40 - height) // 2 :, (40 - width) // 2 :][:height, :width]
        # We round 16 bits to 8, and Pillow drops the low byte.
        assert np.abs(ours - expected).max() <= name.endswith("16.png"), name


def test_photographs_come_upright_as_with_pillow(ganglion, shared, tmp_path):
    folder = shared / "images/exif-orientation"
    ganglion("pack", folder, tmp_path / "out.h5", "--resolution=180x120")
    images, _ = packed_images(tmp_path / "out.h5")
    assert len(images) == 9
    for name, ours in images.items():
        upright = ImageOps.exif_transpose(Image.open(folder / name))
        # JPEG decoders may differ in their rounding.
        assert np.abs(ours - np.asarray(upright.resize((180, 120), Image.LANCZOS), int)).max() <= 1
