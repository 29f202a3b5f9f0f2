"""make_bands.py FOLDER: made-up scenes of five bands, and two temperatures made of them."""

import sys
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray


def scene(random: np.random.Generator, width: int, height: int) -> NDArray[np.float32]:
    """Radiances around 60, in patches of some twenty pixels."""
    y, x = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    waves = np.fft.fft2(random.normal(size=(5, height, width))) * np.exp(-400 * (x * x + y * y))
    field = np.fft.ifft2(waves).real
    return np.asarray(60 + 10 * field / field.std(), np.float32).transpose(1, 2, 0)


def temperatures(bands: NDArray[np.float32]) -> NDArray[np.float32]:
    """By day and by night, in kelvin."""
    day = 295 + 0.5 * (bands[..., 0] - bands[..., 3])
    night = 255 + 0.25 * (bands[..., 1] + bands[..., 4])
    return np.stack([day, night], axis=-1)


def save(path: Path, picture: NDArray[np.float32]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, picture, photometric="minisblack", planarconfig="contig")


if __name__ == "__main__":
    folder, generator = Path(sys.argv[1]), np.random.default_rng(0)
    for split, count, size in ("train", 16, (256, 256)), ("test", 1, (301, 203)):
        for index in range(count):
            picture = scene(generator, *size)
            save(folder / split / "A" / f"{index:02}.tif", picture)
            save(folder / split / "B" / f"{index:02}.tif", temperatures(picture))
