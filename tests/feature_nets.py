"""Inception and DINOv2 in NumPy, from their papers, so slim that a test can afford them.

Each takes 8-bit pictures [N,H,W,3] and a dict of weights, which it fills at random where one is
missing. tests/crosscheck_features.py compares the full-sized networks with PyTorch's.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.special import erf, softmax


def weight(weights, name, shape, mean=0.0, deviation=0.2):
    if name not in weights:
        random = np.random.default_rng(len(weights))
        weights[name] = random.normal(mean, deviation, shape).astype(np.float32)
    return weights[name].astype(np.float64)


def tensorflow_resize(pictures, side):
    for axis in (1, 2):
        source = np.arange(side) * pictures.shape[axis] / side
        low = source.astype(int)
        high = np.minimum(low + 1, pictures.shape[axis] - 1)
        share = (source - low).reshape([-1] + [1] * (3 - axis))
        pictures = pictures.take(low, axis) * (1 - share) + pictures.take(high, axis) * share
    return pictures


def windows(x, kernel, stride, same, fill=0.0):
    if same:
        margins = [(0, 0), *[(k // 2, k // 2) for k in kernel], (0, 0)]
        x = np.pad(x, margins, constant_values=fill)
    return sliding_window_view(x, kernel, axis=(1, 2))[:, ::stride, ::stride]


def inception(pictures, weights):
    def conv(x, name, kernel="11", stride=1, same=True):
        kernel = tuple(map(int, kernel))
        outputs, fan_in = 3 + len(name) % 4, x.shape[-1] * kernel[0] * kernel[1]
        shape = (outputs, x.shape[-1], *kernel)
        w = weight(weights, f"{name}.conv.weight", shape, deviation=(2 / fan_in) ** 0.5)
        y = np.tensordot(
            windows(x, kernel, stride, same and stride == 1), w, ([3, 4, 5], [1, 2, 3])
        )
        y -= weight(weights, f"{name}.bn.running_mean", outputs)
        y /= np.sqrt(weight(weights, f"{name}.bn.running_var", outputs, 1, 0.1) + 0.001)
        y *= weight(weights, f"{name}.bn.weight", outputs, 1)
        return np.maximum(y + weight(weights, f"{name}.bn.bias", outputs, 0.3), 0)

    def chain(x, name, kernels, stride=1):
        for i, kernel in enumerate(kernels.split(), 1):
            x = conv(x, f"{name}_{i}", kernel, stride if i == len(kernels.split()) else 1)
        return x

    def fork(x, name):
        return np.concatenate([conv(x, name + "a", "13"), conv(x, name + "b", "31")], -1)

    def halve(x):
        return windows(x, (3, 3), 2, False).max((4, 5))

    def mix(x, name, deep, pool=np.nanmean):
        pooled = conv(pool(windows(x, (3, 3), 1, True, np.nan), (4, 5)), name + "_pool")
        return np.concatenate([conv(x, name + "1x1"), *deep, pooled], -1)

    x = conv((tensorflow_resize(pictures, 299) - 128) / 128, "Conv2d_1a_3x3", "33", 2)
    x = halve(conv(conv(x, "Conv2d_2a_3x3", "33", same=False), "Conv2d_2b_3x3", "33"))
    x = halve(conv(conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", "33", same=False))
    for b in (f"Mixed_5{letter}.branch" for letter in "bcd"):
        x = mix(x, b, [chain(x, b + "5x5", "11 55"), chain(x, b + "3x3dbl", "11 33 33")])
    b = "Mixed_6a.branch"
    deep = [conv(x, b + "3x3", "33", 2), chain(x, b + "3x3dbl", "11 33 33", 2)]
    x = np.concatenate([*deep, halve(x)], -1)
    for b in (f"Mixed_6{letter}.branch" for letter in "bcde"):
        x = mix(x, b, [chain(x, b + "7x7", "11 17 71"), chain(x, b + "7x7dbl", "11 71 17 71 17")])
    b = "Mixed_7a.branch"
    deep = [chain(x, b + "3x3", "11 33", 2), chain(x, b + "7x7x3", "11 17 71 33", 2)]
    x = np.concatenate([*deep, halve(x)], -1)
    for b, pool in (("Mixed_7b.branch", np.nanmean), ("Mixed_7c.branch", np.nanmax)):
        short, long = chain(x, b + "3x3", "11"), chain(x, b + "3x3dbl", "11 33")
        x = mix(x, b, [fork(short, b + "3x3_2"), fork(long, b + "3x3dbl_3")], pool)
    return x.mean((1, 2))


def dinov2_input(pictures):
    resized = [np.asarray(Image.fromarray(p).resize((224, 224), Image.BICUBIC)) for p in pictures]
    return (np.stack(resized) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def bicubic_matrix(stored, wanted):
    """PyTorch's interpolation, with the scale factor (wanted + 0.1) / stored."""
    matrix = np.zeros((wanted, stored))
    for row, at in enumerate((np.arange(wanted) + 0.5) * stored / (wanted + 0.1) - 0.5):
        for tap in range(int(np.floor(at)) - 1, int(np.floor(at)) + 3):
            t = abs(at - tap)
            kernel = [1.25, -2.25, 0, 1] if t <= 1 else [-0.75, 3.75, -6, 3]
            matrix[row, np.clip(tap, 0, stored - 1)] += np.polyval(kernel, t)
    return matrix


def dinov2(pictures, weights, width=128, blocks=1):
    def dense(x, name, outputs):
        w = weight(weights, f"{name}.weight", (outputs, x.shape[-1]), deviation=x.shape[-1] ** -0.5)
        return x @ w.T + weight(weights, f"{name}.bias", outputs)

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * weight(weights, f"{name}.weight", width, 1) + weight(
            weights, f"{name}.bias", width
        )

    def heads(x, name):
        return dense(x, name, width).reshape(len(x), -1, width // 64, 64).swapaxes(1, 2)

    name = "embeddings.patch_embeddings.projection"
    w = weight(weights, f"{name}.weight", (width, 3, 14, 14), deviation=0.05)
    x = np.tensordot(
        windows(dinov2_input(pictures), (14, 14), 14, False), w, ([3, 4, 5], [1, 2, 3])
    )
    stored = weight(weights, "embeddings.position_embeddings", (1, 1 + 37 * 37, width), 0, 1)[0]
    matrix = bicubic_matrix(37, 16)
    x += np.einsum("ya,xb,abc->yxc", matrix, matrix, stored[1:].reshape(37, 37, -1), optimize=True)
    x += weight(weights, f"{name}.bias", width)
    first = weight(weights, "embeddings.cls_token", (1, 1, width)) + stored[0]
    x = np.concatenate([first.repeat(len(x), 0), x.reshape(len(x), -1, width)], 1)
    for b in (f"encoder.layer.{i}." for i in range(blocks)):
        y = norm(x, b + "norm1")
        q, k, v = (heads(y, f"{b}attention.attention.{n}") for n in ("query", "key", "value"))
        y = (softmax(q @ k.swapaxes(2, 3) / 8, -1) @ v).swapaxes(1, 2).reshape(x.shape)
        y = dense(y, b + "attention.output.dense", width)
        x = x + y * weight(weights, b + "layer_scale1.lambda1", width, 1)
        y = dense(norm(x, b + "norm2"), b + "mlp.fc1", 2 * width)
        y = dense(y * (1 + erf(y / 2**0.5)) / 2, b + "mlp.fc2", width)
        x = x + y * weight(weights, b + "layer_scale2.lambda1", width, 1)
    return norm(x[:, 0], "layernorm")
