"""Lines in the manner of the original programs, with only the program's name changed."""

import json

import numpy as np
import pytest
from PIL import Image

from harness import write_pictures

STYLEGAN = "--cbase=64 --cmax=4 --z-dim=4 --w-dim=4 --map-depth=1 --batch=4 --metrics=none"
TRANSLATOR = "--ngf 2 --ndf 2 --netG resnet_6blocks --crop_size 32 --load_size 32 --metrics=none"
LUCIDRAINS = (
    "--image-size 16 --network-capacity 2 --fmap-max 8 --latent-dim 8 --style-depth 1 "
    "--batch-size 2 --gradient-accumulate-every 1 --metrics=none"
)


@pytest.fixture
def typed(ganglion, tmp_path):
    def run(line, saying=None, **how):
        words = [*line.split(), "--threads=1"]
        if saying:
            return ganglion.refuses(*words, saying=saying, status=2, cwd=tmp_path, **how)
        return ganglion(*words, cwd=tmp_path, **how)

    return run


def stored(folder):
    flags = json.loads((folder / "options.json").read_text())
    return flags.get("options", flags)


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


def test_packing_training_and_scoring_follow_on_from_each_other(typed, tmp_path):
    write_pictures(tmp_path / "photos", 8, (24, 20), 3, 0, 0)
    typed("dataset_tool.py --source photos --dest=set.zip --width=16 --height=16")
    typed(f"train.py --outdir=run --data=set.zip --kimg=0 --lr=0.01 --dlr=0.02 {STYLEGAN}")
    flags = stored(tmp_path / "run")
    assert (flags["data"], flags["glr"], flags["dlr"]) == ("set.h5", 0.01, 0.02)
    found = typed("calc_metrics.py --network=run --mirror=1 --gpus=2")
    assert found.stdout == typed("eval --network=run --data=set.h5").stdout
    assert found.stderr.count("without effect") == 1
    assert "--mirror, --gpus" in found.stderr
    (tmp_path / "set.h5").unlink()
    typed("eval --network=run", saying="set.h5, is not there")


def test_cyclegan_is_trained_continued_and_tested_by_name(typed, tmp_path):
    for seed, part in enumerate(["trainA", "trainB", "testA", "testB"]):
        write_pictures(tmp_path / "set" / part, 2, (32, 32), 3, 0, seed)
    train = f"train --dataroot set --name z --gpu_ids -1 --display_id -1 {TRANSLATOR} --n_epochs 1"
    typed(f"{train} --continue_train", saying="holds no run to continue")
    typed(f"{train} --n_epochs_decay 0 --print_freq 1")
    typed(f"{train} --n_epochs_decay 1 --continue_train --epoch_count 2 --model cycle_gan")
    run = tmp_path / "checkpoints/z"
    assert (stored(run)["cfg"], stored(run)["tick"]) == ("cyclegan", 0.001)
    assert (run / "network-0000000004.h5").exists()

    assert "Data: set." in typed("eval --network=checkpoints/z").stderr  # for its testA and testB

    test = "test.py --dataroot set/testB --model test --no_dropout --model_suffix _B --name"
    typed(f"{test} z", ranks=2)
    typed("translate --network=checkpoints/z --input=set --direction=BtoA --outdir=ours")
    expected = pixels(tmp_path / "ours/0001.png")
    assert (pixels(tmp_path / "results/z/test_latest/images/0001.png") == expected).all()
    typed(f"{test} z --epoch 7", saying="--network=checkpoints/z/network-N.h5")


def test_another_trainers_pix2pix_takes_the_direction_that_it_is_given(
    typed, ganglion, trained, tmp_path
):
    (tmp_path / "checkpoints/x").mkdir(parents=True)
    ganglion("export", trained("pix2pix")[0], tmp_path / "checkpoints/x/9_net_G.pth")
    write_pictures(tmp_path / "set/test", 1, (256, 128), 3, 0, 0)
    (tmp_path / "right").mkdir()
    Image.open(tmp_path / "set/test/0000.png").crop((128, 0, 256, 128)).save(
        tmp_path / "right/0000.png"
    )
    test = "translate --name x --epoch 9 --no_dropout --netG unet_128"
    typed(f"{test} --dataroot set --model pix2pix --direction BtoA --results_dir a --seed 1")
    typed(f"{test} --dataroot right --model test --results_dir b --seed 2")
    a, b = (pixels(tmp_path / x / "x/test_9/images/0000.png") for x in "ab")
    assert (a == b).all()


def test_lucidrains_lines_train_and_draw(typed, tmp_path):
    write_pictures(tmp_path / "data", 4, (16, 16), 3, 0, 0)
    program = f"stylegan2_pytorch --name m {LUCIDRAINS}"
    typed(f"{program} --new --num-train-steps 2 --save_every 1 --log --lr 0.001")
    assert stored(tmp_path / "models/m")["learning-rate"] == 0.001
    typed(f"{program} --new", saying="--new would delete")
    typed(f"{program} --generate --load-from 1 --num_image_tiles 2 --trunc-psi 0.75")
    typed(f"{program} --show-progress --num_image_tiles 2")
    sheets = sorted((tmp_path / "results/m-progress").glob("*/grid.png"))
    assert len(sheets) == 2
    assert pixels(sheets[0]).shape == (32, 32, 3)
    assert (pixels(tmp_path / "results/m/grid.png") == pixels(sheets[0])).all()
    typed(f"{program} --generate --load-from 3", saying="none is number 3")
    film = "--generate-interpolation --interpolation-num-steps 2 --save-frames --num-image-tiles 1"
    typed(f"{program} {film}")
    assert len(list((tmp_path / "results/m").glob("frame*.png"))) == 4


def test_augmentations_are_shown_on_a_sheet(typed, tmp_path):
    write_pictures(tmp_path, 1, (16, 16), 3, 0, 0)
    line = "lightweight_gan --aug-test --data 0000.png --image-size 16 --batch-size 4"
    typed(f"{line} --num-image-tiles 2 --aug-types [cutout]")
    views = pixels(tmp_path / "augmented.png").reshape(2, 16, 2, 16, 3).swapaxes(1, 2)
    picture = pixels(tmp_path / "0000.png")
    for view in views.reshape(4, 16, 16, 3):
        kept = view.any(axis=2)
        assert 0.7 < kept.mean() < 1
        assert any((view == x)[kept].all() for x in (picture, picture[:, ::-1]))
    assert len({view.tobytes() for view in views.reshape(4, -1)}) > 1


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("-netType alexnet -backend cudnn", "--cfg=alexnet-towers"),
        ("--netType alexnet", "--cfg=alexnet"),
        ("-netType vggbn -retrain none", "--cfg=vgg-bn"),
    ],
)
def test_lua_names_its_models_its_own_way(typed, theirs, ours):
    plan = "plan --device=cuda --resolution=64 --batch=2 --json"
    assert typed(f"{plan} {theirs}").stdout == typed(f"{plan} {ours}").stdout


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("train --cfg=stylegan2 --gama=1 --frob 2 -zork", "--gama (did you mean --gamma?), --frob"),
        ("train --cfg=stylegan2 --use_wandb", "unknown option --use_wandb"),
        ("train.py --dataroot d --gpu_ids 2,3 --suffix x", "CUDA_VISIBLE_DEVICES"),
        ("train.py --dataroot d --gpu_ids 2,3 --suffix x", "end of --name"),
        ("train.py --dataroot d --display_id", "--display_id needs a value"),
        ("gen_images.py --network=https://example.invalid/x.pkl", "curl -LO"),
        ("visualizer.py", "ganglion export"),
    ],
)
def test_what_cannot_be_followed_says_what_to_do(typed, line, saying):
    typed(line, saying=saying)


def test_the_help_leaves_their_spellings_out(typed):
    text = typed("train.py --model cycle_gan --help").stdout
    assert "--lambda-A" in text
    assert "wandb" not in text


def lightness(rgb):
    x = rgb / 255
    y = np.where(x > 0.04045, ((x + 0.055) / 1.055) ** 2.4, x / 12.92) @ [0.2127, 0.7152, 0.0722]
    return 116 * np.where(y > 0.008856, np.cbrt(y), 7.787 * y + 16 / 116) - 16


@pytest.mark.slow
def test_colourisation_learns_a_colour_and_keeps_the_lightness(typed, tmp_path):
    for part in "train", "test":
        (tmp_path / "set" / part).mkdir(parents=True)
    orange = np.linspace(0.8, 1, 32)[:, None, None] * np.full((32, 32, 3), (190, 120, 70))
    Image.fromarray(orange.astype(np.uint8)).save(tmp_path / "set/train/a.png")
    grey = Image.fromarray(orange.astype(np.uint8)).convert("L")
    grey.save(tmp_path / "set/test/a.png")
    line = "--dataroot set --name c --model colorization"
    typed(f"train.py {line} {TRANSLATOR} --lr 0.01 --n_epochs 30 --n_epochs_decay 30 --tick 1")
    typed(f"test.py {line}")
    result = pixels(tmp_path / "results/c/test_latest/images/a.png")
    assert np.abs(lightness(result) - lightness(np.asarray(grey.convert("RGB")))).mean() < 0.3
    assert np.abs(result - orange).mean() < 10  # grey is 41 away


def test_a_colouring_network_goes_out_and_comes_back(typed, ganglion, tmp_path):
    write_pictures(tmp_path / "set", 1, (32, 32), 3, 0, 0)
    typed(f"train.py --dataroot set --name c --model colorization {TRANSLATOR} --kimg=0.002")
    (tmp_path / "checkpoints/theirs").mkdir()
    weights = tmp_path / "checkpoints/theirs/latest_net_G.pth"
    ganglion("export", tmp_path / "checkpoints/c", weights)
    typed("test.py --dataroot set --name theirs --model colorization", saying="ganglion import")
    ganglion("import", weights, tmp_path / "back.h5", "--cfg=colorization")
    for network, out in ("checkpoints/c", "a"), ("back.h5", "b"):
        typed(f"translate --network={network} --input=set --outdir={out}")
    assert (pixels(tmp_path / "a/0000.png") == pixels(tmp_path / "b/0000.png")).all()


@pytest.mark.slow
def test_each_pipe_augments_in_its_own_way_and_only_as_often_as_p(typed, make_data, tmp_path):
    def loss(flags):
        folder = tmp_path / flags.replace(" ", "")
        data = make_data(8, (32, 32))
        typed(
            f"train --cfg=stylegan2 {STYLEGAN} --data={data} --kimg=0.004 --outdir={folder} {flags}"
        )
        return json.loads((folder / "stats.jsonl").read_text().splitlines()[-1])["loss_d_main"]

    pipes = "blit", "geom", "color", "filter", "noise", "cutout", "bg", "bgcfnc"
    plain = loss("--aug=noaug")
    losses = {plain, *(loss(f"--aug=fixed --p=1 --augpipe={pipe}") for pipe in pipes)}
    assert len(losses) == len(pipes) + 1
    # The filter's four bands add up to the whole picture, but for rounding.
    assert loss("--aug=fixed --p=1e-9 --augpipe=filter") == pytest.approx(plain, rel=1e-5)
