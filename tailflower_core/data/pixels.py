"""Bring images of any size, mode and rotation to one shape, and fit that shape."""

import os
import shutil
import struct
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from tailflower_core.errors import InputError

DEFAULT_SIZE = (64, 64)
LARGEST_KEPT = 96
MAX_PIXELS = 80_000_000
IN_MEMORY_BYTES = 1 << 30
_FITTED_ON = 1000
_BATCH = 64

Size = tuple[int, int]
"""Height and width."""
Loader = Callable[[int], Image.Image]


def load_image(path: Path, needed: int = LARGEST_KEPT) -> Image.Image:
    """Upright, opaque, in mode L or RGB. A large JPEG is decoded at twice the `needed` side."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it is over the limit of {MAX_PIXELS // 10**6} megapixels")
            image.draft(None, (2 * needed, 2 * needed))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _eight_bits(image)
    except (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"{path} cannot be read as an image ({cause}). Replace the file, or remove it."
        ) from None


def _eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values are not between 0 and {white}")
        return Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def fit_pixels(
    load: Loader, rows: NDArray[np.int64], size: Size | None, notes: list[str]
) -> dict[str, Any]:
    """A schema's fields for images, from an even sample of the training rows."""
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), _FITTED_ON)).astype(int)]
    sizes, moments, grey = set(), np.zeros((2, 3)), True
    for row in sample:
        image = load(row)
        sizes.add((image.height, image.width))
        if max(image.size) > LARGEST_KEPT:
            image = image.resize(DEFAULT_SIZE, Image.Resampling.NEAREST)
        pixels = np.asarray(image.convert("RGB")).reshape(-1, 3).T / 255
        moments += pixels.mean(1), (pixels**2).mean(1)
        grey = grey and bool((pixels == pixels[0]).all())
    if size is None:
        size = sizes.pop() if len(sizes) == 1 and max(max(sizes)) <= LARGEST_KEPT else None
    if size is None:
        size = DEFAULT_SIZE
        notes.append("Images are resized to {} x {}; data.image_size changes that.".format(*size))
    mean, squares = moments[:, : 1 if grey else 3] / len(sample)
    return {
        "input_shape": (len(mean), *size),
        "pixel_mean": mean.round(4).tolist(),
        "pixel_std": np.sqrt((squares - mean**2).clip(min=1e-4)).round(4).tolist(),
    }


def decode_images(load: Loader, rows: range, shape: Sequence[int]) -> Tensor:
    """The images as uint8, n x channels x height x width; on disk if they are many."""
    channels, height, width = shape
    if channels not in (1, 3):
        raise InputError(f"Images have 1 or 3 channels, not {channels}. Correct input_shape.")
    out = _allocate((len(rows), channels, height, width))

    def decode(start: int) -> int:
        largest = 0
        for at, row in enumerate(rows[start : start + _BATCH], start):
            image = load(row)
            largest = max(largest, *image.size)
            if image.mode != (mode := "L" if channels == 1 else "RGB"):
                image = image.convert(mode)
            if image.size != (width, height):
                image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
            out[at] = np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
        return largest

    # Small images spend their time in Python, where threads only get in each other's way.
    threads = min(os.cpu_count() or 1, 8) if decode(0) > LARGEST_KEPT else 1
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(decode, range(_BATCH, len(rows), _BATCH)))
    return torch.from_numpy(out)


def _allocate(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    size, folder = int(np.prod(shape)), tempfile.gettempdir()
    if size <= IN_MEMORY_BYTES:
        return np.empty(shape, np.uint8)
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"The decoded images need {size / 1e9:.1f} GB in {folder}, which has less free. "
            "Set TMPDIR to a larger disk, or lower data.image_size."
        )
    # The file has no name, so it goes when the tensor does, even after a crash.
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)
