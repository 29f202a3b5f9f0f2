"""`classify`: the classes of new pictures."""

import numpy as np
import pytest

from harness import write_pictures
from tiny_models import CLASSIFIER


@pytest.fixture(scope="module")
def zoo(ganglion, tmp_path_factory):
    """Pictures of two shapes, which are resized and cropped, and a network for them."""
    folder = tmp_path_factory.mktemp("zoo")
    write_pictures(folder / "pictures", 7, (61, 45), 3, 3, 0)
    write_pictures(folder / "pictures", 3, (40, 70), 1, 3, 1)
    where = f"--data={folder}/pictures", f"--outdir={folder}/run"
    size = "--resolution=32", "--imageSize=37"
    ganglion("train", "--cfg=vgg-a", *CLASSIFIER.split(), *size, "--metrics=none", *where)
    return f"--network={folder}/run", folder / "pictures"


def test_probabilities_are_those_that_eval_scores_on_any_ranks(ganglion, zoo):
    network, pictures = zoo
    flags = network, f"--input={pictures}", "--top=9"
    found = ganglion.json("classify", *flags, "--json", ranks=3)["pictures"]
    assert [x["file"] for x in found] == sorted(
        str(path.relative_to(pictures)) for path in pictures.rglob("*.png")
    )
    right = [g["probability"] for x in found for g in x["top"] if x["file"].startswith(g["name"])]
    scores = ganglion.json("eval", network, f"--data={pictures}")
    assert np.std(right) > 0.01
    assert -np.log(right).mean() == pytest.approx(scores["loss"], rel=1e-4)

    lines = [line.split("\t") for line in ganglion("classify", *flags).stdout.splitlines()]
    for line, picture in zip(lines, found, strict=True):
        shares = [float(word) for word in line[2::2]]
        assert [line[0], *line[1::2]] == [picture["file"], *(g["name"] for g in picture["top"])]
        assert shares == sorted(shares, reverse=True)
        assert sum(shares) == pytest.approx(1, abs=2e-4)


def test_a_damaged_file_is_named_and_a_name_forges_no_line(ganglion, zoo, tmp_path):
    (tmp_path / "a\n b\tc.png").write_bytes(next(zoo[1].rglob("*.png")).read_bytes())
    (tmp_path / "bad.png").write_text("no picture")
    flags = zoo[0], f"--input={tmp_path}"
    ganglion.refuses("classify", *flags, saying="bad.png", ranks=2)
    (line,) = ganglion("classify", *flags, "--skip-bad").stdout.splitlines()
    assert line.split("\t")[:-2] == [r"a\x0a b\x09c.png"]
