"""Pictures that are no retina: everyday photographs, pages, screens and noise."""

import string
from functools import cache

import cv2
import numpy as np
import skimage.data
from numpy.random import Generator
from PIL import Image, ImageDraw

from app.imaging.views import Pixels
from training.data.camera import Canvas, clouds, placement, warp

# Public-domain and CC0 photographs that come with scikit-image.
_PHOTOGRAPHS = (
    *("astronaut", "brick", "camera", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "moon", "page", "rocket"),
)


def not_a_retina(rng: Generator, side: int) -> Canvas:
    make = (_photograph, _screen, _pattern)[rng.choice(3, p=[0.6, 0.25, 0.15])]
    canvas = make(rng, side)
    if rng.random() < 0.3:
        canvas = canvas * np.array([1, rng.uniform(0.3, 1.1), rng.uniform(0, 0.4)], np.float32)
    if rng.random() < 0.2:
        disc = np.zeros((side, side, 1), np.uint8)
        cv2.circle(disc, (side // 2, side // 2), round(side * rng.uniform(0.35, 0.5)), (1,), -1)
        canvas = canvas * disc
    margin = round(side * max(0, rng.uniform(-0.1, 0.22)))
    canvas[:margin] = canvas[side - margin :] = 0
    return np.ascontiguousarray(np.rot90(canvas, int(rng.random() < 0.25)))


@cache
def _load(name: str) -> Pixels:
    return np.array(
        Image.fromarray(getattr(skimage.data, name)()).convert("RGB").resize((384, 384))
    )


def _photograph(rng: Generator, side: int) -> Canvas:
    source = _load(rng.choice(_PHOTOGRAPHS))[..., rng.permutation(3)]
    zoom, angle = rng.uniform(0.8, 4), rng.uniform(0, 360)
    centre = len(source) * rng.uniform(0.2, 0.8, 2)
    matrix = placement(centre, (side, side), zoom * side / len(source), angle, (1, 1))
    return warp(source, matrix, (side, side), cv2.BORDER_REFLECT).astype(np.float32)


def _screen(rng: Generator, side: int) -> Canvas:
    def colour() -> tuple[int, ...]:
        shades = (rng.integers(0, 256, 3), rng.integers(225, 256, 3), rng.integers(0, 50, 3))
        return tuple(shades[rng.integers(3)].tolist())

    screen = Image.new("RGB", (side, side), colour())
    draw = ImageDraw.Draw(screen)
    for _ in range(rng.integers(1, 9)):
        left, top, width, height = rng.integers(0, side, 4).tolist()
        shape = draw.rectangle if rng.random() < 0.75 else draw.ellipse
        shape((left - width / 2, top - height / 2, left + width, top + height / 2), colour())
    ink = colour()
    for _ in range(rng.integers(0, 14)):
        words = "".join(rng.choice(list(string.ascii_letters + " " * 9), 24))
        draw.text(tuple(rng.integers(-20, side, 2).tolist()), words, ink)
    return np.array(screen, np.float32)


def _pattern(rng: Generator, side: int) -> Canvas:
    cells = int(np.exp(rng.uniform(np.log(6), np.log(side))))
    noise = np.dstack([clouds(rng, side, cells) for _ in range(3)])
    return np.asarray(np.clip(noise * rng.uniform(8, 70) + rng.uniform(40, 200, 3), 0, 255), "f4")
