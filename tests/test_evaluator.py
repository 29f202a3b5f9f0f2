"""What a run says of itself: its metrics, best.h5, report.html and the events for TensorBoard."""

import io
import json
import re
import shutil
from urllib.parse import unquote

import h5py
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import feature_nets
from harness import browse, write_pictures
from runs import tensors
from tiny_models import STYLEGAN, edited

MARKUP = "<img src=x onerror=alert(1)><!--<script>&amp;"
FLAGS = "--cfg=stylegan2", *STYLEGAN.split(), "--tick=0.008", "--snap=1", "--threads=1"


def stats(folder):
    return [json.loads(line) for line in (folder / "stats.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def data(ganglion, tmp_path_factory):
    folder = tmp_path_factory.mktemp("markup")
    write_pictures(folder / "pictures", 14, (16, 16), 3, 2, 0)
    (folder / "pictures/class0").rename(folder / "pictures" / MARKUP)
    path = folder / "<" / "script><b>.h5"
    path.parent.mkdir()
    ganglion("pack", folder / "pictures", path, "--labels=folders")
    return path


@pytest.fixture(scope="module")
def run(ganglion, data, tmp_path_factory):
    """Five snapshots in two starts, on two ranks, in little memory."""
    folder = tmp_path_factory.mktemp("run")
    for kimg in (0.016, 0.04):
        flags = f"--data={data}", f"--outdir={folder}", f"--kimg={kimg}", "--memory=600K"
        ganglion("train", *FLAGS, *flags, "--keep=1", ranks=2)
    return folder


def test_metrics_change_neither_the_memory_nor_the_weights(ganglion, data, run, tmp_path):
    flags = f"--data={data}", f"--outdir={tmp_path}", "--kimg=0.04", "--memory=600K"
    ganglion("train", *FLAGS, *flags, "--metrics=none", "--snap=99", ranks=2)
    assert all("swd" in line for line in stats(run))
    assert stats(run)[-1]["rank_bytes"] == stats(tmp_path)[-1]["rank_bytes"]
    assert tensors(run / "latest.h5") == tensors(tmp_path / "latest.h5")


def test_a_feature_network_borrows_the_training_arena(ganglion, make_data, tmp_path):
    weights, data = {}, make_data(8, (64, 64))
    feature_nets.dinov2(np.zeros((1, 8, 8, 3), np.uint8), weights, width=64)
    save_file(weights, tmp_path / "weights")
    metrics = "--metrics=fd8_dinov2", f"--metric-weights={tmp_path / 'weights'}"
    flags = *FLAGS, f"--data={data}", "--kimg=0.016", "--cbase=512"
    said = ganglion("train", *flags, f"--outdir={tmp_path / 'with'}", *metrics).stdout
    ganglion("train", *flags, f"--outdir={tmp_path / 'without'}", "--metrics=none")

    last = stats(tmp_path / "with")[-1]
    assert last["rank_bytes"] == stats(tmp_path / "without")[-1]["rank_bytes"]
    assert tensors(tmp_path / "with/latest.h5") == tensors(tmp_path / "without/latest.h5")
    assert "nonstandard" in said
    scores = ganglion.json("eval", f"--network={tmp_path / 'with'}", f"--data={data}", *metrics)
    assert scores["fd8_dinov2"] == pytest.approx(last["fd8_dinov2"], rel=1e-2)


def test_missing_weights_are_refused_before_the_first_step(ganglion, data, tmp_path):
    flags = *FLAGS, f"--data={data}", f"--outdir={tmp_path / 'run'}", "--metrics=swd,fid50k_full"
    ganglion.refuses("train", *flags, saying="--metric-weights", ranks=2)
    assert not (tmp_path / "run").exists()


def test_best_is_the_snapshot_with_the_lowest_score_and_eval_agrees(ganglion, data, run):
    best = min(stats(run), key=lambda line: line["swd"])
    with h5py.File(run / "best.h5") as file:
        assert json.loads(file["run.json"][()].tobytes())["images"] == best["images"]
    scores = ganglion.json("eval", f"--network={run / 'best.h5'}", f"--data={data}", ranks=3)
    assert scores == pytest.approx({"swd": best["swd"]}, rel=1e-3)


def test_a_translator_is_scored_against_its_targets(ganglion, trained):
    run, data = trained("pix2pix")
    alone, spread = (
        ganglion.json("eval", f"--network={run}", f"--data={data}", ranks=n) for n in (None, 2)
    )
    assert list(alone) == ["swd", "l1", "psnr"]
    assert spread == pytest.approx(alone, rel=1e-3)


def test_a_collapse_is_named(ganglion, data, run, tmp_path):
    deaf = edited(ganglion, run, r"affine\.weight|noise_strength", 0, tmp_path)
    flags = f"--data={data}", f"--outdir={tmp_path / 'run'}", "--kimg=0.004", f"--resume={deaf}"
    assert "collapse" in ganglion("train", *FLAGS, *flags).stderr
    assert "collapse" not in (run / "log.txt").read_text()


def test_tensorboard_reads_the_events_of_both_starts(run):
    events = EventAccumulator(str(run), size_guidance={"images": 0}).Reload()
    for key in ("swd", "loss_d_main", "sec_per_kimg"):
        expected = {line["images"]: line[key] for line in stats(run)}
        assert {e.step: e.value for e in events.Scalars(key)} == pytest.approx(expected, rel=1e-5)
    last = events.Images("fakes")[-1]
    sheet = Image.open(run / f"fakes-{last.step:010}.png")
    assert last.step == 40
    assert Image.open(io.BytesIO(last.encoded_image_string)).tobytes() == sheet.tobytes()


def test_the_report_is_one_file_in_which_names_are_not_markup(run):
    page = (run / "report.html").read_text()
    assert "<img src=x" not in page
    assert page.count("</script>") == 2
    assert not re.search(r'(src|href)="(?!data:)', page)


PROBE = """<script>
const shown = () => ({caption: caption.textContent, width: fakes.naturalWidth, url: fakes.src});
const before = shown();
slider.value = 0;
slider.dispatchEvent(new Event("input"));
onload = () => {
  const found = {last: before, first: shown(), text: document.body.innerText};
  found.pictures = document.images.length;
  found.curves = document.querySelectorAll("polyline").length;
  document.title = "found:" + encodeURIComponent(JSON.stringify(found));
};
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_s_slider_moves_through_the_samples(run, tmp_path):
    page = tmp_path / "report.html"
    page.write_text((run / "report.html").read_text().replace("</body>", PROBE + "</body>"))
    dom = browse(page, tmp_path)
    found = json.loads(unquote(re.search("<title>found:(.*)</title>", dom)[1]))

    assert found["last"]["caption"].endswith("0.04 kimg")
    assert found["first"]["caption"].endswith("after 0 kimg")
    assert found["first"]["url"] != found["last"]["url"]
    assert found["first"]["width"] == Image.open(run / "fakes-0000000000.png").width
    assert found["pictures"] == 2
    assert found["curves"] >= 6
    for words in (MARKUP, "</script><b>.h5", "rank 1", "waiting for data", "swd", "glr"):
        assert words in found["text"]
