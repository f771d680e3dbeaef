"""Augmentation that imitates another camera, so that a network cannot lean on one camera's look."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from app.imaging.views import Pixels

Canvas: TypeAlias = NDArray[Any]
"""float32, on the scale of 0 to 255 for pixels and 0 to 1 for masks."""

# The training loop, or its data workers, own the cores.
cv2.setNumThreads(0)


def to_pixels(canvas: Canvas) -> Pixels:
    pixels: Pixels = np.clip(canvas + 0.5, 0, 255).astype(np.uint8)
    return pixels


def blur(canvas: Canvas, sigma: float) -> Canvas:
    if sigma <= 4:
        return cv2.GaussianBlur(canvas, (0, 0), max(sigma, 0.01))
    height, width = canvas.shape[:2]
    small = cv2.resize(canvas, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
    return cv2.resize(blur(small, sigma / 4), (width, height))


def clouds(rng: Generator, side: int, cells: int) -> Canvas:
    """Smooth noise of about unit variance."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def placement(
    source: int, side: int, zoom: float, angle: float, shift: Canvas, flip: tuple[float, float]
) -> Canvas:
    """The affine map from a square source to a view. At zoom 1 the source fills the view."""
    turn = cv2.getRotationMatrix2D((0, 0), angle, zoom * side / source)[:, :2]
    linear = np.diag(flip) @ turn
    offset = (side - 1) / 2 + shift * side - linear @ np.full(2, (source - 1) / 2)
    return np.column_stack([linear, offset])


def warp(source: Canvas, matrix: Canvas, side: int, border: int = cv2.BORDER_CONSTANT) -> Canvas:
    return cv2.warpAffine(source, matrix, (side, side), borderMode=border).astype(np.float32)


def recolour(canvas: Canvas, rng: Generator) -> Canvas:
    """Another light source and tone curve."""
    gamma = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.07, 3))
    mean = np.maximum(canvas[::8, ::8].mean(axis=(0, 1)), 8)
    gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.12, 3))
    curve = mean * gain * (np.arange(256)[:, None] / mean) ** gamma
    toned: Canvas = cv2.LUT(to_pixels(canvas), np.minimum(curve, 255).astype(np.float32)[None])
    return toned


def two_lasers(canvas: Canvas, rng: Generator) -> Canvas:
    """An Optos's look: dim, no blue, and a red channel that shows the choroid more than lesions."""
    side = len(canvas)
    red, green = canvas[..., 0], canvas[..., 1]
    red = blur(red, rng.uniform(0.5, 3)) * (
        1 + rng.uniform(0, 0.04) * clouds(rng, side, side // 12)
    )
    shade = 1 + rng.uniform(0, 0.15) * clouds(rng, side, 4)
    red, green = (c * shade * (rng.uniform(45, 120) / (c.mean() + 1)) for c in (red, green))
    return np.dstack([red, green, np.zeros_like(red)])


def dust(canvas: Canvas, rng: Generator) -> Canvas:
    """The specks on an Optos's mirror and the streaks that lashes reflect, which mimic exudates."""
    side = len(canvas)
    light = np.zeros((side, side), np.float32)
    rows, columns = rng.integers(side, size=(2, int(np.exp(rng.uniform(1, 4.5)))))
    light[rows, columns] = rng.exponential(1.4, len(rows))
    counts = np.array([0, rng.integers(1, 4), rng.integers(8, 40)])
    for _ in range(rng.choice(counts, p=[0.5, 0.35, 0.15])):
        start = np.array([columns[0], rows[0]]) + rng.normal(0, side / 9, 2)
        end = start + np.exp(rng.uniform(0.7, 3.8)) * np.array([rng.normal(0, 0.15), 1])
        width = 1 + int(rng.random() * (end[1] - start[1]) / 8)
        ends = start.astype(int).tolist(), end.astype(int).tolist()
        cv2.line(light, *ends, (rng.uniform(0.1, 0.8),), width)
    colour = canvas.mean((0, 1)) * rng.uniform(0.4, 1.2, 3)
    glint = blur(light, rng.uniform(0.5, 1))[..., None] * colour
    return np.asarray(canvas + glint * (canvas > 8), np.float32)


def resample(canvas: Canvas, rng: Generator, coarsest: float, noise: float) -> Pixels:
    """Another sensor: resolution, noise, sharpening and compression."""
    side = len(canvas)
    coarse = round(side * min(1, rng.uniform(coarsest, 1.25)))
    canvas = cv2.resize(canvas, (coarse, coarse), interpolation=cv2.INTER_AREA)
    grain = rng.standard_normal((coarse, coarse, 1), np.float32)
    canvas = canvas + grain * (canvas > 3) * np.float32(noise * rng.random() ** 2)
    if rng.random() < 0.4:
        canvas = canvas + rng.uniform(0, 1.3) * (canvas - blur(canvas, rng.uniform(0.7, 2.5)))
    pixels = to_pixels(canvas)
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))]
        packed = cv2.imencode(".jpg", pixels[..., ::-1], quality)[1]
        pixels = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB))
    return np.asarray(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_CUBIC))
