"""Latents in and out, labels, and animations as MP4."""

import os
import shutil
import subprocess

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from test_generate import alike, pixels

SEEDS = "--seeds=3,4,9", "--class=1"


@pytest.fixture
def saved(generate):
    out = generate(*SEEDS, "--trunc=0.5", "--save-w", ranks=2)
    return np.load(out / "latents.npy"), [pixels(out / f"seed000{s}.png") for s in (3, 4, 9)]


def test_latents_of_every_shape_and_file_draw_their_seeds(generate, saved, tmp_path):
    ws, pictures = saved
    np.save(tmp_path / "all.npy", ws)
    np.save(tmp_path / "layers.npy", np.asfortranarray(ws[1].astype(">f8")))
    np.save(tmp_path / "one.npy", ws[2, 0])
    np.save(tmp_path / "rows.npy", ws[:, 0])
    np.savez(tmp_path / "projected.npz", note="mine", noise=np.zeros(3), w=ws[:1])
    np.savez_compressed(tmp_path / "lone.npz", ws[1:2, :1])
    files = "all.npy", "layers.npy", "one.npy", "rows.npy", "projected.npz", "lone.npz"
    out = generate("--latent=" + ",".join(str(tmp_path / name) for name in files))
    for index, which in enumerate([0, 1, 2, 1, 2, 0, 1, 2, 0, 1]):
        assert alike(pixels(out / f"latent{index:04d}.png"), pictures[which]), index


def test_what_is_no_latent_is_refused(generate, saved, tmp_path):
    ws, _ = saved
    np.save(tmp_path / "narrow.npy", ws[..., 1:])
    np.save(tmp_path / "nan.npy", ws * np.nan)
    np.savez(tmp_path / "z.npz", z=ws[:, 0])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "z.npz").read_bytes()[:100])
    causes = {"narrow.npy": "it has [3,", "nan.npy": "NaN", "z.npz": "array w", "cut.npz": "cut"}
    for name, words in causes.items():
        assert not generate(f"--latent={tmp_path / name}", saying=words).exists()


def test_a_cutoff_spares_the_later_layers(generate, saved):
    whole = np.load(generate(*SEEDS, "--save-w") / "latents.npy")
    cut = np.load(generate(*SEEDS, "--trunc=0.5", "--trunc-cutoff=2", "--save-w") / "latents.npy")
    assert np.abs(whole - saved[0]).max() > 0.1
    np.testing.assert_allclose(cut, np.concatenate([saved[0][:, :2], whole[:, 2:]], 1), atol=1e-5)


def test_a_label_is_any_vector(generate):
    def w(flag):
        return np.load(generate("--seeds=3", flag, "--save-w") / "latents.npy")

    assert np.array_equal(w("--label=0,1,0"), w("--class=1"))
    assert not np.allclose(w("--label=0.5,0.5,0"), w("--class=1"))
    generate("--seeds=3", "--label=0,1", saying="3 numbers")


def test_onnx_takes_w_or_a_cutoff(ganglion, generate, trained, saved, tmp_path):
    def run(flags, **inputs):
        ganglion("export", trained("stylegan2")[0], tmp_path / "g.onnx", *flags)
        images = onnxruntime.InferenceSession(tmp_path / "g.onnx").run(None, inputs)[0]
        return np.clip(127.5 * images + 128, 0, 255).astype(int).transpose(0, 2, 3, 1)

    assert alike(run(["--input=w"], w=saved[0]), np.array(saved[1]))
    cutoff = "--trunc=0.2", "--trunc-cutoff=3"
    z = np.random.RandomState(3).randn(1, 8).astype("f4")
    drawn = pixels(generate(*SEEDS, *cutoff) / "seed0003.png")
    assert alike(run(cutoff, z=z, label=np.float32([[0, 1, 0]]))[0], drawn)


def test_a_folder_is_projected_as_its_pictures_are(ganglion, trained, saved, tmp_path):
    for name, picture in zip(("a.png", "sub/a.png", "b.png"), saved[1], strict=True):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture.astype("u1")).save(tmp_path / "in" / name)
    words = "project", f"--network={trained('stylegan2')[0]}", "--class=1", "--steps=3"
    for ranks in 2, None:
        ganglion(*words, "--threads=1", "--target=in", "--outdir=out", cwd=tmp_path, ranks=ranks)
    ganglion(*words, "--threads=1", "--target=in/sub/a.png", "--outdir=one", cwd=tmp_path)
    latents = {
        str(path.parent.relative_to(tmp_path)): path.read_bytes()
        for path in tmp_path.rglob("latent.safetensors")
    }
    assert latents.keys() == {"out/a", "out/sub/a", "out/b", "one"}
    assert latents["one"] == latents["out/sub/a"] != latents["out/a"]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_an_animation_is_an_mp4_too(ganglion, generate, trained, tmp_path):
    out = generate(*SEEDS, "--interpolate=2")
    decode = "ffmpeg", "-i", out / "interpolation.mp4", "-f", "rawvideo", "-pix_fmt", "gray", "-"
    frames = np.frombuffer(subprocess.run(decode, capture_output=True, check=True).stdout, "u1")
    first = np.asarray(Image.open(out / "interpolation.webp").convert("L"))
    assert frames.size == 6 * first.size
    assert np.abs(frames[: first.size] - first.ravel().astype(int)).mean() < 4  # it is lossy

    words = "generate", f"--network={trained('stylegan2')[0]}", *SEEDS, "--interpolate=1"
    for _ in range(2):
        ganglion(*words, "--output=film/-a:b.mp4", cwd=tmp_path)
    assert os.listdir(tmp_path / "film") == ["-a:b.mp4"]


def test_a_missing_or_failing_ffmpeg_loses_nothing(ganglion, trained, tmp_path):
    words = "generate", f"--network={trained('stylegan2')[0]}", *SEEDS, "--interpolate=1"
    how = {"env": {"PATH": str(tmp_path)}, "cwd": tmp_path}
    ganglion.refuses(*words, "--output=a.mp4", saying="needs ffmpeg", **how)
    (tmp_path / "ffmpeg").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "ffmpeg").chmod(0o755)
    ganglion.refuses(*words, "--output=a.mp4", saying="could not write", **how)
    assert "could not write" in ganglion(*words, "--outdir=out", **how).stderr
    assert sorted(p.name for p in tmp_path.rglob("*")) == ["ffmpeg", "interpolation.webp", "out"]
