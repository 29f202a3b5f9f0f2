"""Times an original's training step on random images, and prints one JSON object.

    original.py --checkout=PATH --device=cpu --steps=16 --cfg=stylegan2 --resolution=64 --batch=16
    original.py --checkout=PATH --plugins     # only compiles StyleGAN's CUDA kernels, for later

The networks, losses and updates are the checkout's own, unchanged. Most of the originals insist on
a GPU, so on a CPU their requests for one are answered with the CPU. The first step is not timed.
"""

import argparse
import contextlib
import importlib
import itertools
import json
import sys
import tempfile
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image


class Finished(Exception):
    pass


class Stopwatch:
    """Told of the start of each step; ends the run after the warm-up and `steps` more."""

    def __init__(self, args):
        self.args, self.times = args, []

    def step_begins(self):
        if self.args.tf32:  # here, because StyleGAN's loop forbids it as it starts
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
        # Between the two ends the host may run ahead, as it does in training.
        if self.args.device == "cuda" and len(self.times) in (1, self.args.steps + 1):
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        if len(self.times) == self.args.steps + 2:
            raise Finished

    def repeat(self, step):
        while True:
            self.step_begins()
            step()


class TorchOnCpu(types.ModuleType):
    """Stands for `torch` in a module that names a GPU."""

    cuda = mock.MagicMock(
        **{f"max_memory_{kind}.return_value": 0 for kind in ("allocated", "reserved")},
        **{"Event.return_value.elapsed_time.return_value": 0},
    )

    def __getattr__(self, name):
        return (lambda *_: torch.device("cpu")) if name == "device" else getattr(torch, name)


def keep_on_cpu(module):
    module.torch = TorchOnCpu("torch")
    torch.Tensor.cuda = torch.Tensor.pin_memory = torch.nn.Module.cuda = lambda self, *_: self


def random_images(args, channels=3):
    return torch.rand(args.batch, channels, args.resolution, args.resolution, device=args.device)


def restore_what_stylegan_expects():
    """PyTorch once left a compiled plugin in sys.modules, and setuptools had pkg_resources."""
    from torch.torch_version import TorchVersion
    from torch.utils import cpp_extension  # its setuptools also supplies distutils

    load = cpp_extension.load

    def load_and_register(name, **how):
        sys.modules[name] = load(name=name, **how)
        return sys.modules[name]

    cpp_extension.load = load_and_register
    sys.modules["pkg_resources"] = types.ModuleType("pkg_resources")
    sys.modules["pkg_resources"].parse_version = TorchVersion


def compile_plugins():
    restore_what_stylegan_expects()
    from torch_utils.ops import bias_act, filtered_lrelu, upfirdn2d

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda op: op._init(), [bias_act, filtered_lrelu, upfirdn2d]))


def loop_config(args, flags, folder):
    """For StyleGAN's loop, which R3GAN's descends from: what its train.py would launch."""
    restore_what_stylegan_expects()
    import train
    from training import training_loop

    pixels = np.random.default_rng(0).integers(0, 256, (args.resolution, args.resolution, 3))
    # Uncompressed, or decoding would hold a GPU back.
    Image.fromarray(pixels.astype(np.uint8)).save(folder / "image.bmp")
    workers = 3 if args.device == "cuda" else 1
    words = [f"--outdir={folder}", f"--data={folder}", f"--batch={args.batch}"]
    words += ["--gpus=1", "--metrics=none", f"--workers={workers}", *flags]
    with mock.patch.object(train, "launch_training") as launch:
        train.main(words, standalone_mode=False)
    config = launch.call_args.kwargs["c"]

    # No pictures or snapshots, and two calls that today's PyTorch refuses.
    config.image_snapshot_ticks = config.network_snapshot_ticks = None
    one_picture = (1, 1), pixels.transpose(2, 0, 1)[None], np.zeros((1, 0), np.float32)
    training_loop.setup_snapshot_image_grid = lambda **_: one_picture
    for optimizer in config.G_opt_kwargs, config.D_opt_kwargs:
        optimizer.betas = [float(beta) for beta in optimizer.betas]
    torch.utils.data.Sampler.__init__ = lambda *_: None
    if args.device == "cpu":
        keep_on_cpu(training_loop)
    return config


def stylegan(args, flags, watch, folder):
    config = loop_config(args, [f"--cfg={args.cfg}", "--gamma=1", *flags], folder)
    from training import loss, training_loop

    accumulate, seen = loss.StyleGAN2Loss.accumulate_gradients, set()

    def timed(self, cur_nimg, **rest):
        if cur_nimg not in seen:
            seen.add(cur_nimg)
            watch.step_begins()
        accumulate(self, cur_nimg=cur_nimg, **rest)

    loss.StyleGAN2Loss.accumulate_gradients = timed
    training_loop.training_loop(run_dir=str(folder), **config)


def r3gan(args, flags, watch, folder):
    """It has only presets, so --widths replaces a preset's. On a CPU it is given float32."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--widths", type=lambda text: [int(word) for word in text.split(",")])
    own, flags = parser.parse_known_args(flags)
    config = loop_config(args, flags, folder)
    from training import loss, training_loop

    for network, order in (config.G_kwargs, 1), (config.D_kwargs, -1):
        if own.widths:
            network.WidthPerStage = own.widths[::order]
            network.CardinalityPerStage = [width // 8 for width in own.widths[::order]]
        if args.device == "cpu":
            network.FP16Stages = []
    accumulate = loss.R3GANLoss.accumulate_gradients

    def timed(self, phase, **rest):
        if phase == "D":
            watch.step_begins()
        accumulate(self, phase=phase, **rest)

    loss.R3GANLoss.accumulate_gradients = timed
    training_loop.training_loop(run_dir=str(folder), **config)


def translation(args, flags, watch, folder):
    from models import create_model
    from options.train_options import TrainOptions

    model = {"pix2pix": "pix2pix", "cyclegan": "cycle_gan"}[args.cfg]
    sys.argv[1:] = [f"--model={model}", f"--dataroot={folder}", f"--checkpoints_dir={folder}"]
    sys.argv += [f"--batch_size={args.batch}", f"--crop_size={args.resolution}", *flags]
    options = TrainOptions().parse()
    options.device = torch.device(args.device)
    model = create_model(options)
    model.setup(options)

    def step():
        images = {side: random_images(args) * 2 - 1 for side in "AB"}
        model.set_input({**images, "A_paths": [], "B_paths": []})
        model.optimize_parameters()

    watch.repeat(step)


def lightweight(args, flags, watch, folder):
    parser = argparse.ArgumentParser()
    parser.add_argument("--gradient-accumulate-every", type=int, default=4)
    parser.add_argument("--aug-prob", type=float, default=0)
    own = parser.parse_args(flags)
    args.passes = own.gradient_accumulate_every
    sys.modules.setdefault("adabelief_pytorch", mock.Mock())  # an optimiser that is not used
    with mock.patch("torch.cuda.is_available", return_value=True):
        module = importlib.import_module("lightweight_gan.lightweight_gan")
    if args.device == "cpu":
        keep_on_cpu(module)
    # The defaults of its command line, where those of its class differ.
    trainer = module.Trainer(
        base_dir=folder,
        image_size=args.resolution,
        batch_size=args.batch,
        attn_res_layers=[32],
        disc_output_size=1,
        aug_types=["cutout", "translation"],
        use_aim=False,
        **vars(own),
    )
    trainer.save = trainer.evaluate = lambda *_, **__: None
    trainer.loader = (random_images(args) for _ in itertools.count())
    watch.repeat(trainer.train)


def stylegan2_pytorch(args, flags, watch, folder):
    parser = argparse.ArgumentParser()
    for name, default in ("gradient-accumulate-every", 6), ("network-capacity", 16):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--aug-prob", type=float, default=0)
    parser.add_argument("--no-pl-reg", action="store_true")
    own = parser.parse_args(flags)
    args.passes = own.gradient_accumulate_every
    for unused in "fire", "aim", "vector_quantize_pytorch":
        sys.modules.setdefault(unused, mock.Mock())
    import kornia.filters  # noqa: F401  (it must see the true answer to the question below)

    with mock.patch("torch.cuda.is_available", return_value=True):
        module = importlib.import_module("stylegan2_pytorch.stylegan2_pytorch")
    if args.device == "cpu":
        keep_on_cpu(module)
    trainer = module.Trainer(
        base_dir=folder, image_size=args.resolution, batch_size=args.batch, **vars(own)
    )
    trainer.save = trainer.evaluate = lambda *_, **__: None
    trainer.loader = (random_images(args) for _ in itertools.count())
    trainer.steps = 25120  # as ours: path lengths and the average have begun
    watch.repeat(trainer.train)


def vgg(args, flags, watch, folder):
    import torchvision

    if flags:
        sys.exit(f"vgg11 takes no {flags[0]}")
    net = torchvision.models.vgg11().to(args.device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)

    def step():
        images = random_images(args).contiguous(memory_format=torch.channels_last)
        labels = torch.randint(1000, (args.batch,), device=args.device)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()

    watch.repeat(step)


ORIGINALS = {
    **dict.fromkeys(["stylegan2", "stylegan3-t", "stylegan3-r"], stylegan),
    **dict.fromkeys(["pix2pix", "cyclegan"], translation),
    "r3gan": r3gan,
    "lightweight": lightweight,
    "stylegan2-pytorch": stylegan2_pytorch,
    "vgg-a": vgg,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--checkout", type=Path)
    parser.add_argument("--plugins", action="store_true")
    parser.add_argument("--cfg", choices=ORIGINALS, default="stylegan2")
    parser.add_argument("--tf32", action="store_true", help="allow it wherever PyTorch can")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    for name, default in ("steps", 16), ("batch", 4), ("resolution", 256):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.set_defaults(passes=1)
    args, flags = parser.parse_known_args()
    torch.set_num_threads(args.threads)
    if args.checkout:
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(args.checkout.resolve()))
    if args.plugins:
        compile_plugins()
        return

    watch = Stopwatch(args)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(sys.stderr),
        contextlib.suppress(Finished),
    ):
        ORIGINALS[args.cfg](args, flags, watch, Path(folder))
    images = args.steps * args.batch * args.passes
    result = {"sec_per_kimg": 1000 * (watch.times[-1] - watch.times[1]) / images}
    if args.device == "cuda":
        result["device_bytes"] = torch.cuda.max_memory_allocated()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
