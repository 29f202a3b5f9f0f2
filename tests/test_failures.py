"""A failed run says so, and nothing that a user types or names takes the program down."""

import re
import resource
import subprocess

import pytest
from PIL import Image

from harness import Program, write_pictures
from runs import BATCH, Run, tensors

LIGHTWEIGHT = "--cfg=lightweight", "--fmap-max=8", "--attn-res-layers=none"
DIVERGING = "--glr=1e9", "--dlr=1e9", "--map-depth=2", "--conv-clamp=none"


@pytest.mark.parametrize(("steps", "ranks"), [(5, None), (100, 2)])
def test_a_stylegan_whose_losses_stay_nan_fails_and_is_not_saved(run, steps, ranks):
    words = run.words(*DIVERGING, "--tick=100000", images=steps * BATCH)
    result = run.ganglion.refuses(*words, saying="has diverged", status=1, ranks=ranks)
    assert "loss_" in result.stderr
    assert "Finished" not in result.stdout
    assert run.saved() == 0


@pytest.mark.parametrize(
    ("flags", "size", "images_per_step", "ranks"),
    [
        ([], 8, BATCH, 2),
        pytest.param(LIGHTWEIGHT, 32, 2 * BATCH, None, marks=pytest.mark.slow),
    ],
)
def test_a_fault_in_the_data_saves_the_last_whole_step(
    ganglion, tmp_path, flags, size, images_per_step, ranks
):
    """The expected state is that of a run which ends just before the damaged picture."""
    write_pictures(tmp_path / "pictures", 61, (size, size), 3, 0, 0)
    ganglion("pack", tmp_path / "pictures", tmp_path / "data.h5", "--store=encoded")
    picture = (tmp_path / "pictures/0033.png").read_bytes()
    packed = (tmp_path / "data.h5").read_bytes()
    (tmp_path / "data.h5").write_bytes(packed.replace(picture, bytes(len(picture))))
    run = Run(ganglion, tmp_path / "data.h5", tmp_path / "run")

    def words(folder, images):
        if not flags:
            return Run(ganglion, run.data, folder).words("--data-cache=0", images=images)
        common = ["--gradient-accumulate-every=2", f"--batch={BATCH}", "--metrics=none"]
        where = [f"--data={run.data}", f"--outdir={folder}", f"--kimg={images / 1000}"]
        return [
            "train",
            *flags,
            *common,
            *where,
            "--resolution=32",
            "--threads=1",
            "--data-cache=0",
        ]

    result = ganglion.refuses(*words(run.folder, 1000), saying="data.h5", status=1, ranks=ranks)
    assert "Saved at" in result.stdout
    assert run.saved() > 0
    assert run.saved() % images_per_step == 0
    ganglion(*words(tmp_path / "straight", run.saved()), ranks=ranks)
    assert tensors(run.folder / "latest.h5") == tensors(tmp_path / "straight/latest.h5")


def test_names_cannot_drive_the_terminal_or_forge_a_line(ganglion, tmp_path):
    names = ["\x1b[2J\x1b]0;title\a", "a\nganglion: forged", "\x9b2J\r\u202eb", "猫 é"]
    for name in names:
        write_pictures(tmp_path / "pictures" / name, 1, (8, 8), 3, 0, 0)
    (tmp_path / "pictures" / names[0] / f"{names[1]}.png").write_text("no picture")
    pack = "pack", tmp_path / "pictures", tmp_path / "data.h5", "--labels=folders"
    results = [
        ganglion.refuses(*pack, saying=r"a\x0aganglion: forged.png"),
        ganglion(*pack, "--skip-bad"),
        ganglion.refuses("inspect", "\udc9b2J", saying=r"\x9b2J"),
        ganglion("inspect", tmp_path / "data.h5", "--json"),
        ganglion("inspect", tmp_path / "data.h5"),
    ]
    for result in results:
        for line in (result.stdout + result.stderr).split("\n"):
            assert line.isprintable()
            assert not line.startswith("ganglion: forged")
    assert r"\x1b[2J" in results[-1].stdout
    assert "猫 é" in results[-1].stdout
    classes = ganglion.json("inspect", tmp_path / "data.h5", "--json")["classes"]
    assert {item["name"] for item in classes} == set(names)


@pytest.mark.parametrize("words", ["-netType vgg", "-cfg stylegan2", "-cfg=stylegan2"])
def test_the_model_may_be_chosen_with_one_dash(ganglion, words):
    plan = "plan", "--device=cuda", "--resolution=64", "--batch=4", "--json"
    assert ganglion.json(*plan, *words.split()) == ganglion.json(*plan, *f"-{words}".split())


def test_more_workers_than_there_is_room_for_are_refused_before_the_first_step(run):
    limited = Program("prlimit")
    words = f"--as={4 << 30}", f"--stack={8 << 20}", run.ganglion.path, *run.words("--workers=1024")
    limited.refuses(*words, saying="Lower --workers")
    assert not list(run.folder.glob("*.partial"))


def within_cpu_seconds(ganglion, seconds, *words):
    """The limit guards against work that explodes; it measures nothing."""
    return subprocess.run(
        ganglion.command(*words),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--cfg=pix2pix --netG=resnet_6blocks --resolution=32 --ngf=4096", "needs at least"),
        ("--cfg=vgg-a --hidden=1048576", "needs at least"),
        ("--cfg=alexnet --hidden=1048576", "needs at least"),
        ("--cfg=stylegan2 --batch=1048576", "--batch"),
    ],
)
def test_an_impossible_size_is_refused_at_once(ganglion, flags, saying):
    result = within_cpu_seconds(ganglion, 20, "plan", *flags.split(), "--memory=16G")
    assert result.returncode == 1
    assert saying in result.stderr


def test_a_grid_of_one_is_one_column(ganglion, trained, tmp_path):
    network = f"--network={trained('stylegan2')[0]}"
    ganglion("generate", network, "--class=0", "--seeds=0-3", "--grid=1", f"--outdir={tmp_path}")
    assert Image.open(tmp_path / "grid.png").size == (32, 4 * 16)


def test_ticks_are_narrow_and_name_the_originals_losses(trained):
    log = (trained("cyclegan")[0] / "log.txt").read_text()
    tick = log[log.index("\ntick 1") : log.index("\nFinished")]
    assert all(f" {term} " in tick for term in ("G_A", "D_B", "cycle_A", "idt_B"))
    assert max(map(len, tick.splitlines()[:3])) <= 100


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "stylegan2 --cbase=32 --cmax=4 --map-depth=1 --resolution=8 --batch=4 --aug=noaug",
        "pix2pix --ngf=2 --ndf=2 --netG=resnet_6blocks --resolution=32 --netD=n_layers",
        "vgg-a --width=2 --hidden=8 --resolution=32 --batch=2 --classes=3",
    ],
)
def test_no_number_at_the_end_of_its_range_aborts_a_plan(ganglion, model):
    plan = "plan", "--cfg", *model.split(), "--memory=16G"
    flags = re.findall(r"^  (--[\w-]+)=(?:N|X|N\|WxH)\s", ganglion(*plan, "--help").stdout, re.M)
    assert "--batch" in flags
    for flag in flags:
        refusal = ganglion.refuses(*plan, f"{flag}=-1e99", saying=flag, status=2).stderr
        for end in re.search(r"from (\S+) to (\S+),", refusal).groups():
            word = f"{flag}={end.replace('2^31', str(2**31 - 1))}"
            assert within_cpu_seconds(ganglion, 20, *plan, word).returncode in (0, 1, 2), word
