"""`compare`, and what a translator's sheets show."""

import json
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from harness import browse
from tiny_models import STYLEGAN

ODD = '<b>&"x'
PROBE = """<script>onload = () => document.title = "found:" + encodeURIComponent(JSON.stringify({
  text: document.body.innerText, widths: [...document.images].map(image => image.naturalWidth),
  curves: document.querySelectorAll("#metrics polyline").length,
  winner: document.querySelector(".winner").innerText}));</script>"""


def train(ganglion, data, folder, *flags):
    length = "--kimg=0.012", "--tick=0.004", "--snap=1", "--threads=1"
    model = "--cfg=stylegan2", *STYLEGAN.split()
    ganglion("train", *model, *length, f"--data={data}", f"--outdir={folder}", *flags)
    return folder


@pytest.fixture(scope="module")
def sweep(ganglion, tiny_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    names = {0.5: "low", 50: ODD, 5000: "high"}
    return [train(ganglion, tiny_data, folder / names[g], f"--gamma={g}") for g in names]


def scores(run):
    return [json.loads(line)["swd"] for line in (run / "stats.jsonl").read_text().splitlines()]


def test_the_table_has_the_differing_flags_and_marks_the_best(ganglion, sweep, tmp_path):
    found = ganglion.json("compare", *sweep, "--json", cwd=tmp_path)
    assert found["flags"] == ["gamma"]
    assert [run["flags"] for run in found["runs"]] == [{"gamma": g} for g in (0.5, 50, 5000)]
    best = [min(scores(run)) for run in sweep]
    assert [run["best"]["score"] for run in found["runs"]] == pytest.approx(best)
    assert [run["last_score"] for run in found["runs"]] == pytest.approx(
        [scores(run)[-1] for run in sweep]
    )
    assert found["winner"] == np.argmin(best)

    lines = ganglion("compare", *sweep, cwd=tmp_path, ranks=3).stdout.splitlines()
    assert len(lines) == 5
    assert lines[0].split()[:2] == ["run", "--gamma"]
    assert [" *" in line for line in lines[1:4]] == [i == found["winner"] for i in range(3)]


def test_scores_on_other_data_are_not_ranked(ganglion, sweep, make_data, tmp_path):
    other = train(ganglion, make_data(seed=5), tmp_path / "other")
    unscored = train(ganglion, make_data(seed=5), tmp_path / "unscored", "--metrics=none")
    assert ganglion.json("compare", sweep[0], other, "--json", cwd=tmp_path)["winner"] is None
    assert ganglion.json("compare", unscored, other, "--json", cwd=tmp_path)["winner"] == 1


def test_it_replaces_only_its_own_page_and_reads_only_runs(ganglion, sweep, tmp_path):
    report = sweep[0] / "report.html"
    before = report.read_bytes()
    ganglion.refuses("compare", *sweep, f"--out={report}", saying="--force")
    assert report.read_bytes() == before
    ganglion.refuses("compare", sweep[0], tmp_path, saying="holds no run", cwd=tmp_path)
    ganglion.refuses("compare", sweep[0] / "best.h5", saying="not a run's folder", cwd=tmp_path)
    ganglion.refuses("compare", saying="needs RUN...")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_draws_each_run(ganglion, sweep, tmp_path):
    page = tmp_path / "new/page.html"
    winner = ganglion.json("compare", *sweep, f"--out={page}", "--json")["winner"]
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    dom = browse(page, tmp_path)
    found = json.loads(unquote(re.search("<title>found:(.*)</title>", dom)[1]))
    assert found["widths"] == [Image.open(sweep[0] / "reals.png").width] * 3
    assert found["curves"] == 3
    assert ODD in found["text"]
    assert str(sweep[winner]) in found["winner"]


@pytest.mark.parametrize(("cfg", "held_out"), [("pix2pix", [0, 2]), ("cyclegan", [0, 3])])
def test_a_translators_sheet_shows_held_out_pictures(ganglion, tmp_path, cfg, held_out):
    for folder, level in {"trainA": 20, "trainB": 60, "testA": 150, "testB": 220}.items():
        (tmp_path / "data" / folder).mkdir(parents=True)
        for name in "1.png", "2.png":
            Image.new("RGB", (32, 32), (level, 0, 255)).save(tmp_path / "data" / folder / name)
    small = "--netG=resnet_6blocks", "--ngf=2", "--ndf=2", "--kimg=0.001"
    ganglion("train", f"--cfg={cfg}", "--data=data", "--outdir=run", *small, cwd=tmp_path)
    sheet = np.array(Image.open(tmp_path / "run/fakes-0000000001.png"))
    assert [sheet[5, 32 * column + 5, 0] for column in held_out] == [150, 220]
