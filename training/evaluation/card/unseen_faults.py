"""Simulated faults to measure the gate with. They share no code with those that it trained on.

Each takes a strength from 0 to 1, and changes the picture itself rather than a view of it. Up to
`MILD` no DLIFS criterion is met, and from `SEVERE` at least one plainly is.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageStat

from app.imaging.views import Landmarks

MILD, SEVERE = 0.25, 0.7
Fault = Callable[[Image.Image, Landmarks, float, Generator], Image.Image]


def _scale(strength: float, none: float, mild: float, severe: float, worst: float) -> float:
    return float(np.interp(strength, [0, MILD, SEVERE, 1], [none, mild, severe, worst]))


def _field(image: Image.Image) -> Image.Image:
    return image.convert("L").point(lambda level: 255 * (level > 5))


def _paint(
    image: Image.Image, colour: tuple[int, ...], mask: Image.Image, soft: float
) -> Image.Image:
    mask = ImageChops.darker(mask.filter(ImageFilter.BoxBlur(soft)), _field(image))
    return Image.composite(Image.new("RGB", image.size, colour), image, mask)


def _pole_colour(image: Image.Image, marks: Landmarks) -> list[int]:
    (x, y), reach = marks.fovea, marks.distance / 2
    return ImageStat.Stat(image.crop((x - reach, y - reach, x + reach, y + reach))).median


def eyelid(image: Image.Image, marks: Landmarks, strength: float, rng: Generator) -> Image.Image:
    """A lid with a round margin comes over a share of the field."""
    rows = np.nonzero(np.array(_field(image))[:, ::16])[0]
    share, upper = _scale(strength, 0, 0.1, 0.45, 0.65), rng.random() < 0.5
    margin = float(np.quantile(rows, share if upper else 1 - share))
    radius = 1.5 * image.width
    mask = Image.new("L", image.size, 255)
    centre = marks.fovea[0], margin + (radius if upper else -radius)
    ImageDraw.Draw(mask).circle(centre, radius, 0)
    tone = rng.uniform(0.1, 1)
    skin = round(190 * tone), round(rng.uniform(110, 200) * tone), 0
    return _paint(image, skin, mask, image.width * rng.uniform(0.002, 0.015))


def lashes(image: Image.Image, marks: Landmarks, strength: float, rng: Generator) -> Image.Image:
    """Tapering shadows fan in from beyond the field, towards the pole and then over it."""
    mask = Image.new("L", image.size)
    draw, unit, (x, y) = ImageDraw.Draw(mask), marks.distance, marks.fovea
    towards = rng.choice([-1, 1])
    short_of_fovea = _scale(strength, 3, 1.6, -1.2, -2) * unit
    for _ in range(round(_scale(strength, 0, 25, 110, 200))):
        across, width = rng.normal(0, 1.5 * unit), unit * rng.uniform(0.04, 0.12)
        tip = (
            x + across + rng.normal(0, 0.3 * unit),
            y + towards * (short_of_fovea + unit * rng.random()),
        )
        root_x, root_y = x + 1.6 * across, y + towards * 6 * unit
        draw.polygon([(root_x - 2 * width, root_y), (root_x + 2 * width, root_y), tip], 240)
    return _paint(image, (6, 5, 0), mask, 0.025 * unit)


def blur(image: Image.Image, marks: Landmarks, strength: float, rng: Generator) -> Image.Image:
    """A flat kernel, as of a lens out of focus. Its standard deviation is its radius over √3."""
    sigma = _scale(strength, 0, 0.005, 0.022, 0.06) * marks.distance
    return image.filter(ImageFilter.BoxBlur(sigma * math.sqrt(3)))


def haze(image: Image.Image, marks: Landmarks, strength: float, rng: Generator) -> Image.Image:
    veil = tuple(round(level + rng.uniform(10, 50)) for level in _pole_colour(image, marks))
    density = round(255 * _scale(strength, 0, 0.25, 0.8, 0.95))
    return _paint(image, veil, Image.new("L", image.size, density), 0)


def underexposed(
    image: Image.Image, marks: Landmarks, strength: float, rng: Generator
) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(_scale(strength, 1, 0.75, 0.13, 0.04))


def overexposed(
    image: Image.Image, marks: Landmarks, strength: float, rng: Generator
) -> Image.Image:
    clipping = 255 / max(_pole_colour(image, marks)[1], 1)
    gain = _scale(strength, 1, 1.25, 1.2 * clipping, 2 * clipping)
    return ImageEnhance.Brightness(image).enhance(gain)


def glare(image: Image.Image, marks: Landmarks, strength: float, rng: Generator) -> Image.Image:
    """A reflection grows, and drifts onto the disc or the fovea."""
    x, y = marks.disc if rng.random() < 0.5 else marks.fovea
    away = _scale(strength, 2, 1.5, 0.1, 0) * marks.distance * rng.choice([-1, 1])
    radius = _scale(strength, 0, 0.3, 0.65, 1.3) * marks.distance
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).circle((x, y + away), radius, 255)
    return _paint(image, (250, 255, int(rng.integers(256))), mask, 0.25 * radius)


def off_centre(
    image: Image.Image, marks: Landmarks, strength: float, rng: Generator
) -> Image.Image:
    """The retina slides under the camera's field, until the fovea is at its edge, then past it."""
    field, (x, y) = _field(image), marks.fovea
    column = np.nonzero(np.array(field)[:, round(x)])[0]
    edge = column[0] if rng.random() < 0.5 else column[-1]
    slide = round((edge - y) * _scale(strength, 0, 0.12, 1.05, 1.25))
    moved = image.transform(image.size, Image.Transform.AFFINE, (1, 0, 0, 0, 1, -slide))
    return Image.composite(moved, Image.new("RGB", image.size), field)


FAULTS: dict[str, Fault] = {
    fault.__name__: fault
    for fault in (eyelid, lashes, blur, haze, underexposed, overexposed, glare, off_centre)
}
