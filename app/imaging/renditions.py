"""Pictures that a browser can show: an original as a JPEG, and a map as a layer to lay over it."""

from io import BytesIO
from typing import IO

import numpy as np
from PIL import Image, ImageDraw

from app.imaging.decode import read_stored
from app.imaging.views import cut
from app.screening.assessment import Heatmap

PREVIEW_SIDE = 1200

_LEVELS, _OUTLINE, _FRAME = 64, 64, 65
"""Palette entries: the first show the probability."""
# No retina is blue.
_PALETTE = bytes([0, 190, 255] * _LEVELS + [255, 255, 255] * 2)
_OPACITY = bytes([*(round(170 * (n / (_LEVELS - 1)) ** 1.5) for n in range(_LEVELS)), 255, 130])


def rendition(original: IO[bytes], side: int | None, obscured: Heatmap | None = None) -> bytes:
    """Upright, and at most `side` pixels long. None is the full size."""
    picture = read_stored(original, side)
    pixels = picture.pixels
    if side:
        pixels.thumbnail((side, side))
    if obscured:
        layer = _draw(obscured, picture.size, pixels.size).convert("RGBA")
        pixels.paste(layer, mask=layer)
    return _jpeg(pixels, 88 if side else 96)


def thumbnail(original: IO[bytes], side: int) -> bytes:
    """Upright, and about `side` pixels long: one that decodes to little more is not resampled."""
    pixels = read_stored(original, side).pixels
    if max(pixels.size) > 1.1 * side:
        pixels.thumbnail((side, side))
    return _jpeg(pixels, 88)


def _jpeg(pixels: Image.Image, quality: int) -> bytes:
    # Pillow would copy the original's comment, which may name the patient.
    pixels.info.clear()
    # Small lesions differ from the retina mostly in colour, so none of it is averaged away.
    pixels.save(jpeg := BytesIO(), "JPEG", quality=quality, subsampling=0)
    return jpeg.getvalue()


def overlay(heatmap: Heatmap, size: tuple[int, int], side: int | None) -> bytes:
    """A transparent PNG that covers the upright image of this `size`, scaled as its rendition."""
    layer = _draw(heatmap, size, _fitted(size, side or max(size)))
    layer.save(png := BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(1, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _draw(heatmap: Heatmap, size: tuple[int, int], canvas: tuple[int, int]) -> Image.Image:
    """A tint by probability, a line where it crosses a half, and a frame around what was seen."""
    left, top, right, bottom = heatmap.box
    across, down = heatmap.columns / (right - left), heatmap.rows / (bottom - top)
    whole = (-left * across, -top * down, (size[0] - left) * across, (size[1] - top) * down)
    cells = Image.frombytes("L", (heatmap.columns, heatmap.rows), heatmap.cells)
    values = cut(cells, whole, canvas)
    indices, likely = values // (256 // _LEVELS), values >= 128
    frame = [edge * canvas[0] / size[0] for edge in heatmap.box]
    line = max(1, round((frame[2] - frame[0]) / 400))
    indices[line:][likely[line:] != likely[:-line]] = _OUTLINE
    indices[:, line:][likely[:, line:] != likely[:, :-line]] = _OUTLINE
    layer = Image.frombytes("P", canvas, np.ascontiguousarray(indices).tobytes())
    ImageDraw.Draw(layer).rectangle(frame, outline=_FRAME, width=line)
    layer.putpalette(_PALETTE)
    layer.info["transparency"] = _OPACITY
    return layer
