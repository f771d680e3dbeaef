"""Augmentation that imitates another camera, so that a network cannot lean on one camera's look."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from app.imaging.views import Pixels
from training.recipes.schema import Augmentation

Canvas: TypeAlias = NDArray[Any]
"""float32, on the scale of 0 to 255 for pixels and 0 to 1 for masks."""

# The training loop, or its data workers, own the cores.
cv2.setNumThreads(0)


def to_pixels(canvas: Canvas) -> Pixels:
    return np.asarray(cv2.convertScaleAbs(np.maximum(canvas, 0)), np.uint8)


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
    centre: ArrayLike, size: tuple[int, int], scale: float, angle: float, flip: ArrayLike
) -> Canvas:
    """The affine map that puts a source's `centre` in the middle of a view of `size`."""
    linear = np.diag(flip) @ cv2.getRotationMatrix2D((0, 0), angle, scale)[:, :2]
    return np.column_stack([linear, (np.array(size) - 1) / 2 - linear @ np.asarray(centre)])


def warp(
    source: Canvas, matrix: Canvas, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT
) -> Canvas:
    return cv2.warpAffine(source, matrix, size, borderMode=border)


def has_no_blue(pixels: Pixels) -> bool:
    """As an Optos's two lasers have none."""
    return bool(pixels[::8, ::8, 2].mean() < 0.1 * pixels[::8, ::8, 1].mean())


def rephotograph(pixels: Pixels, how: Augmentation, rng: Generator) -> Pixels:
    """Everything in `how` that changes only the picture's look."""
    optos = lasers = has_no_blue(pixels)
    if not optos and (lasers := rng.random() < how.two_lasers):
        pixels = two_lasers(pixels, rng)
    if rng.random() < how.dust * (1 if lasers else 0.2):
        pixels = _dust(pixels, rng)
    if rng.random() < how.other_camera:
        if rng.random() < 0.2:
            pixels = blur(pixels, rng.uniform(0.5, 1.5))
        haze = rng.uniform(0.1, 0.6) * (rng.random() < 0.2)
        pixels = recolour(_shaded(pixels, rng.uniform(0, 0.2), 4, rng), rng, haze)
        # An Optos's pole is coarse already.
        pixels = resample(pixels, rng, coarsest=0.85 if optos else 0.65)
    factor = rng.uniform(*how.brightness) if rng.random() < how.brightness_probability else 1
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=factor), np.uint8)


def recolour(pixels: Pixels, rng: Generator, haze: float = 0) -> Pixels:
    """Another light source and tone curve."""
    gamma = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.07, 3))
    gain = np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.12, 3))
    mean, levels = np.maximum(cv2.mean(pixels)[:3], 8), np.arange(256)[:, None]
    levels = levels + haze * (mean - levels) * np.clip((levels - 4) / 8, 0, 1)
    curve = to_pixels((mean * gain * (levels / mean) ** gamma)[None])
    return np.asarray(cv2.LUT(pixels, curve), np.uint8)


def two_lasers(pixels: Pixels, rng: Generator) -> Pixels:
    """An Optos's look: dim, no blue, and a red channel that shows the choroid more than lesions."""
    red, green, _ = cv2.split(_shaded(pixels, rng.uniform(0, 0.15), 4, rng))
    red = _shaded(blur(red, rng.uniform(0.5, 3)), rng.uniform(0, 0.04), len(red) // 12 + 2, rng)
    lit = [
        cv2.convertScaleAbs(c, alpha=rng.uniform(45, 120) / (c.mean() + 1)) for c in (red, green)
    ]
    return np.asarray(cv2.merge([*lit, np.zeros_like(red)]), np.uint8)


def resample(pixels: Pixels, rng: Generator, coarsest: float) -> Pixels:
    """Another sensor: resolution, noise, sharpening and compression."""
    size = pixels.shape[1::-1]
    scale = min(1, rng.uniform(coarsest, 1.25))
    image: Canvas = cv2.resize(pixels, None, None, scale, scale, cv2.INTER_AREA)
    if rng.random() < 0.6:
        grain = rng.standard_normal(image.shape[:2], np.float32) * (image[..., 0] > 3)
        grains = cv2.merge([grain] * 3)
        image = cv2.addWeighted(image, 1, grains, 4 * rng.random() ** 2, 0, dtype=cv2.CV_8U)
    if rng.random() < 0.4:
        amount = rng.uniform(0, 1.3)
        image = cv2.addWeighted(image, 1 + amount, blur(image, rng.uniform(0.7, 2.5)), -amount, 0)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))]
        packed = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1]
        image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC), np.uint8)


def _shaded(pixels: Canvas, depth: float, cells: int, rng: Generator) -> Canvas:
    """Uneven light."""
    light = cv2.resize(np.exp(depth * clouds(rng, 8 * cells, cells)), pixels.shape[1::-1])
    lights = cv2.merge([light] * 3) if pixels.ndim == 3 else light
    return cv2.multiply(pixels, lights, dtype=cv2.CV_8U)


def _dust(pixels: Pixels, rng: Generator) -> Pixels:
    """The specks on an Optos's mirror and the streaks that lashes reflect, which mimic exudates."""
    side, light = min(pixels.shape[:2]), np.zeros(pixels.shape[:2], np.float32)
    rows, columns = rng.integers(side, size=(2, int(np.exp(rng.uniform(1, 4.5)))))
    light[rows, columns] = rng.exponential(1.4, len(rows))
    counts = np.array([0, rng.integers(1, 4), rng.integers(8, 40)])
    for _ in range(rng.choice(counts, p=[0.5, 0.35, 0.15])):
        start = np.array([columns[0], rows[0]]) + rng.normal(0, side / 9, 2)
        end = start + np.exp(rng.uniform(0.7, 3.8)) * np.array([rng.normal(0, 0.15), 1])
        width = 1 + int(rng.random() * (end[1] - start[1]) / 8)
        ends = start.astype(int).tolist(), end.astype(int).tolist()
        cv2.line(light, *ends, (rng.uniform(0.1, 0.8),), width)
    glint = blur(light, rng.uniform(0.5, 1)) * (pixels[..., 0] > 8)
    glints = [glint * level * rng.uniform(0.4, 1.2) for level in cv2.mean(pixels)[:3]]
    return np.asarray(cv2.add(pixels, cv2.merge(glints), dtype=cv2.CV_8U), np.uint8)
