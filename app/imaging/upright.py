"""Upright 8-bit RGB from an image in any mode and orientation, with no full-size copy."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from math import ceil

import numpy as np
from PIL import Image
from PIL.Image import Transpose

from app.imaging.views import Pixels

_STRIP_ROWS = 256
_TURNS = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
"""By EXIF orientation."""
_SIDEWAYS = (5, 6, 7, 8)
_FAR_END_FIRST = (3, 4, 7, 8)


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in _SIDEWAYS else size


def upright(image: Image.Image, orientation: int) -> Image.Image:
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255, which turns the picture white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    return image if image.mode == "RGB" else image.convert("RGB")


def reduced(image: Image.Image, orientation: int, factor: int) -> Image.Image:
    """The upright image at 1/`factor` scale. It is `image` itself where nothing has to change."""
    if image.mode == "RGB":
        return upright(image.reduce(factor) if factor > 1 else image, orientation)
    return _reduce(_strips(image, orientation), upright_size(image.size, orientation), factor)


def reduce_and_hash(image: Image.Image, orientation: int, factor: int) -> tuple[Image.Image, str]:
    """The upright image at 1/`factor` scale, and the hash of its full-size pixels."""
    digest = _digest(size := upright_size(image.size, orientation))

    def hashed(strip: Image.Image) -> Image.Image:
        digest.update(strip.tobytes())
        return strip

    return _reduce(map(hashed, _strips(image, orientation)), size, factor), digest.hexdigest()


def reduce_and_hash_samples(samples: Pixels, factor: int) -> tuple[Image.Image, str]:
    """The same for upright samples. The two take about as long, so they run side by side."""
    height, width, _ = samples.shape
    strips = [samples[top : top + _STRIP_ROWS] for top in range(0, height, _STRIP_ROWS)]

    def hash_all() -> str:
        digest = _digest((width, height))
        for strip in strips:
            digest.update(np.ascontiguousarray(strip).data)
        return digest.hexdigest()

    with ThreadPoolExecutor(1, thread_name_prefix="fingerprint") as beside:
        fingerprint = beside.submit(hash_all)
        return _reduce(map(Image.fromarray, strips), (width, height), factor), fingerprint.result()


def _digest(size: tuple[int, int]) -> "hashlib._Hash":
    return hashlib.sha256(f"{size[0]}x{size[1]}".encode())


def _reduce(strips: Iterable[Image.Image], size: tuple[int, int], factor: int) -> Image.Image:
    whole = Image.new("RGB", (ceil(size[0] / factor), ceil(size[1] / factor)))
    for number, strip in enumerate(strips):
        whole.paste(strip.reduce(factor), (0, number * _STRIP_ROWS // factor))
    return whole


def _strips(image: Image.Image, orientation: int) -> Iterator[Image.Image]:
    width, height = upright_size(image.size, orientation)
    for top in range(0, height, _STRIP_ROWS):
        near, far = top, min(top + _STRIP_ROWS, height)
        if orientation in _FAR_END_FIRST:
            near, far = height - far, height - near
        box = (near, 0, far, width) if orientation in _SIDEWAYS else (0, near, width, far)
        yield upright(image.crop(box), orientation)
