"""Small files of every kind that `pack` reads, for its tests and as seeds for the fuzzer.

usage: picture_files.py FOLDER
"""

import io
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 11, 6


def noise(seed=0, width=WIDTH, height=HEIGHT, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def encode(image, kind="PNG", **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def bmp(pixels, bits, compression=0, colours=b"", height=HEIGHT, core=False):
    if core:
        header = struct.pack("<IHHHH", 12, WIDTH, height, 1, bits)
    else:
        header = struct.pack("<IiiHHI20x", 40, WIDTH, height, 1, bits, compression)
    start = 14 + len(header) + len(colours)
    return b"BM" + struct.pack("<I4xI", start + len(pixels), start) + header + colours + pixels


def bmp_rows(array):
    rows = [row.tobytes() for row in array]
    return b"".join(row + bytes(-len(row) % 4) for row in rows)


def bitmaps():
    """What Pillow reads, but does not write."""
    words = noise(1, channels=2)
    palette = noise(2, 256, 1, 4).tobytes()
    runs = b"".join(bytes([5, 17 * y, 0, 6, 1, 2, 3, 4, 5, 6, 0, 0]) for y in range(HEIGHT))
    nibbles = b"".join(bytes([5, 18 * y, 0, 6, 0x12, 0x34, 0x56, 0, 0, 0]) for y in range(HEIGHT))
    return {
        "top_down.bmp": bmp(bmp_rows(noise(3)), 24, height=-HEIGHT),
        "os2.bmp": bmp(bmp_rows(noise(4, channels=1)), 8, colours=palette[:768], core=True),
        "555.bmp": bmp(bmp_rows(words), 16),
        "565.bmp": bmp(bmp_rows(words), 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        "4bit.bmp": bmp(bmp_rows(noise(5, 6, channels=1)), 4, colours=palette[:64]),
        "rle8.bmp": bmp(runs + b"\0\1", 8, 1, palette),
        "rle4.bmp": bmp(nibbles + b"\0\1", 4, 2, palette[:64]),
    }


def netpbm():
    def text(array):
        return " ".join(map(str, array.ravel())).encode() + b"\n"

    size = f"\n# made by a test\n{WIDTH} {HEIGHT}\n".encode()
    return {
        "text.pbm": b"P1" + size + text(noise(6, channels=1) % 2),
        "text.pgm": b"P2" + size + b"15\n" + text(noise(7, channels=1) % 16),
        "text.ppm": b"P3" + size + b"255\n" + text(noise(8)),
        "deep.ppm": b"P6" + size + b"1023\n" + (noise(9) * np.uint16(4)).astype(">u2").tobytes(),
    }


def pictures():
    """{name: bytes}. All are WIDTH x HEIGHT once upright."""
    rgba = Image.fromarray(noise(10, channels=4))
    rgb = rgba.convert("RGB")
    files = bitmaps() | netpbm()
    for kind, modes in {
        "bmp": "1 L P RGB",
        "ppm": "1 L RGB",
        "gif": "L P",
        "tiff": "1 L LA P RGB RGBA CMYK",
        "webp": "RGB RGBA",
    }.items():
        for mode in modes.split():
            files[f"{mode}.{kind}"] = encode((rgba if "A" in mode else rgb).convert(mode), kind)
    files["clear.gif"] = encode(rgb.quantize(8), "GIF", transparency=3)
    files["fax.tiff"] = encode(rgb.convert("1"), "TIFF", compression="group4")
    files["jpeg.tiff"] = encode(rgb.convert("YCbCr"), "TIFF", compression="jpeg")
    files["animated.webp"] = encode(rgb, "WEBP", save_all=True, append_images=[rgb.rotate(180)])
    exif = Image.Exif()
    exif[274] = 6
    for kind in "png", "jpeg", "webp", "tiff":
        files[f"turned.{kind}"] = encode(rgb.transpose(Image.ROTATE_90), kind, exif=exif)
    return files


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(files, compression=""):
    """A member is bytes, or a link: (tarfile.LNKTYPE or SYMTYPE, its target)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                member.type, member.linkname, data = *data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


if __name__ == "__main__":
    labels = '{"labels": [["s/a.png", 1], ["./s\\\\b.png", "0"]]}'
    members = {"s/a.png": encode(noise()), "s/b.png": encode(noise(1)), "dataset.json": labels}
    link = {"s/a.png": members["s/a.png"], "s/t/../c.png": (tarfile.SYMTYPE, "../s/a.png")}
    others = {
        "set.zip": zipped(members, zipfile.ZIP_STORED),
        "set.tar": tarred(link)[:3072],
        "set.idx": idx(noise()),
        "classes.json": labels,
        "vectors.json": '{"labels": {"a": [0.5, "1"], "b": [1, 2]}}',
    }
    write_files(Path(sys.argv[1]), pictures() | others)
