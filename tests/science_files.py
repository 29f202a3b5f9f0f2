"""Scientific TIFFs, arrays, batches of CIFAR and colour profiles, for tests and as fuzzing seeds.

usage: science_files.py FOLDER
"""

import io
import itertools
import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import tifffile

from picture_files import encode, noise, tarred, write_files


def numbers(shape, dtype="u1", seed=0):
    """Values that the type holds exactly, and float32 does too."""
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "f":
        return random.normal(0, 50, shape).astype("f2").astype(dtype)
    ends = np.iinfo(dtype)
    return random.integers(max(ends.min, -9000), min(ends.max, 90000), shape).astype(dtype)


def tiff(*pages, ome=None, imagej=False, **options):
    """Each page is an array, or an array and its own options."""
    out = io.BytesIO()
    order, big = options.pop("byteorder", None), options.pop("bigtiff", False)
    with tifffile.TiffWriter(out, ome=ome, imagej=imagej, byteorder=order, bigtiff=big) as file:
        for page in pages:
            array, own = page if isinstance(page, tuple) else (page, {})
            file.write(array, **{"photometric": "minisblack", **options, **own})
    return out.getvalue()


def packed_tiff(array, bits):
    """[H, W] of any bits a sample, which tifffile does not write on its own."""
    digits = array[..., None].astype("i8") >> np.arange(bits)[::-1] & 1
    pixels = np.packbits(digits.reshape(len(array), -1).astype("u1"), axis=1).tobytes()
    height, width = array.shape
    tags = {256: width, 257: height, 258: bits, 262: 1, 273: 98, 279: len(pixels)}
    tags[339] = 2 if array.dtype.kind == "i" else 1
    entries = b"".join(struct.pack(">HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"MM\0*\0\0\0\x08\0\x07" + entries + bytes(4) + pixels


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def npz(**arrays):
    out = io.BytesIO()
    np.savez_compressed(out, **arrays)
    return out.getvalue()


def cifar_batch(images, labels, key=b"labels", protocol=2):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1).copy()
    return pickle.dumps({b"data": planes, key: list(labels)}, protocol)


def fixed(*values):
    return b"".join(struct.pack(">i", round(x * 65536)) for x in values)


def profile(kind, space, connection, tags):
    """An ICC profile of version 2."""
    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(0.9642, 1, 0.8249), **tags}
    start, table, data = 132 + 12 * len(tags), b"", b""
    for name, body in tags.items():
        table += name + struct.pack(">II", start + len(data), len(body))
        data += body + bytes(-len(body) % 4)
    head = struct.pack(">I4xI", start + len(data), 0x2100000) + kind + space + connection
    head = (head + bytes(12) + b"acsp").ljust(68, b"\0") + fixed(0.9642, 1, 0.8249)
    return head.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data


def wide_profile():
    """Wider than sRGB, and with a gamma of 1.8."""
    primaries = {
        b"r": (0.61, 0.311, 0.02),
        b"g": (0.205, 0.626, 0.061),
        b"b": (0.149, 0.063, 0.744),
    }
    tags = {c + b"XYZ": b"XYZ \0\0\0\0" + fixed(*xyz) for c, xyz in primaries.items()}
    tags |= {c + b"TRC": b"curv" + struct.pack(">4xIH", 1, 461) for c in primaries}
    return profile(b"mntr", b"RGB ", b"XYZ ", tags)


def press_profile():
    """Inks to Lab, by a table of their sixteen corners. The darkest is neutral."""
    corners = [
        (250 - 50 * c - 50 * m - 15 * y - 120 * k, 128 - 40 * (c - m), 128 - 45 * (c - y))
        for c, m, y, k in itertools.product((0, 1), repeat=4)
    ]
    ramp = bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + fixed(*np.eye(3).ravel())
    table += 4 * ramp + np.uint8(corners).tobytes() + 3 * ramp
    return profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})


def seeds():
    stack, small = numbers((2, 2, 5, 6), "u2"), encode(noise())
    pyramid = stack[0, 0], (stack[0, 0, ::2, ::2], {"subfiletype": 1})
    no_data = [(42113, "s", 0, "-1", True)]
    return {
        "imagej.tif": tiff(stack, imagej=True, metadata={"axes": "ZCYX"}),
        "joined.tif": tiff(stack, imagej=True, truncate=True, metadata={"axes": "ZCYX"}),
        "ome.tif": tiff(stack, ome=True, metadata={"axes": "CZYX"}),
        "shaped.tif": tiff(stack, metadata={"axes": "CZYX"}),
        "rows.tif": tiff(numbers((6, 7, 2), "f4")),
        "tiles.tif": tiff(stack[0].astype("f2"), planarconfig="separate", tile=(16, 16)),
        "pyramid.tif": tiff(*pyramid, extratags=no_data),
        "packed.tif": packed_tiff(stack[0, 0] % 4096, 12),
        "profile.jpg": encode(noise(), "JPEG", icc_profile=wide_profile()),
        "stack.npy": npy(stack),
        "columns.npy": npy(np.asfortranarray(stack[0], ">f8")),
        "set.npz": npz(x_train=stack, y_train=[0, 1], x_test=stack, y_test=np.eye(2)),
        "data_batch_1": cifar_batch(numbers((1, 32, 32, 3)) // 2, [3]),
        "shard.tar": tarred({"0.png": small, "0.cls": b"1", "1.npy": npy(stack)})[:4096],
    }


if __name__ == "__main__":
    write_files(Path(sys.argv[1]), seeds())
