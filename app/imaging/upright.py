"""Upright 8-bit RGB from an image in any mode and orientation, with no full-size copy."""

import hashlib
from collections.abc import Iterator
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
    return reduce_and_hash(image, orientation, factor)[0]


def reduce_and_hash(image: Image.Image, orientation: int, factor: int) -> tuple[Image.Image, str]:
    """The upright image at 1/`factor` scale, and the hash of its full-size pixels."""
    reduced, digest = _start(*upright_size(image.size, orientation), factor)
    for top, strip in _strips(image, orientation):
        digest.update(strip.tobytes())
        reduced.paste(strip.reduce(factor), (0, top // factor))
    return reduced, digest.hexdigest()


def reduce_and_hash_samples(samples: Pixels, factor: int) -> tuple[Image.Image, str]:
    """The same for upright samples. The two take about as long, so they run side by side."""
    height, width, _ = samples.shape
    reduced, digest = _start(width, height, factor)
    strips = {top: samples[top : top + _STRIP_ROWS] for top in range(0, height, _STRIP_ROWS)}

    def hash_all() -> str:
        for strip in strips.values():
            digest.update(np.ascontiguousarray(strip).data)
        return digest.hexdigest()

    with ThreadPoolExecutor(1, thread_name_prefix="fingerprint") as beside:
        fingerprint = beside.submit(hash_all)
        for top, strip in strips.items():
            reduced.paste(Image.fromarray(strip).reduce(factor), (0, top // factor))
    return reduced, fingerprint.result()


def _start(width: int, height: int, factor: int) -> tuple[Image.Image, "hashlib._Hash"]:
    reduced = Image.new("RGB", (ceil(width / factor), ceil(height / factor)))
    return reduced, hashlib.sha256(f"{width}x{height}".encode())


def _strips(image: Image.Image, orientation: int) -> Iterator[tuple[int, Image.Image]]:
    width, height = upright_size(image.size, orientation)
    for top in range(0, height, _STRIP_ROWS):
        near, far = top, min(top + _STRIP_ROWS, height)
        if orientation in _FAR_END_FIRST:
            near, far = height - far, height - near
        box = (near, 0, far, width) if orientation in _SIDEWAYS else (0, near, width, far)
        yield top, upright(image.crop(box), orientation)
