"""What the shipped gate learns from: both of its looks at real images, clean and spoiled."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from app.imaging.views import Landmarks, Pixels, View, see
from app.inference.gate import KINDS
from app.screening.assessment import Camera
from app.screening.quality import CAUSES, CRITERIA
from training.data.camera import Canvas, placement, recolour, resample, two_lasers, warp
from training.data.public import PublicImage
from training.gate.criteria import UNKNOWN, failed_criteria
from training.gate.faults import FAULTS, Scene
from training.gate.network import STRIDE
from training.gate.not_retinas import not_a_retina
from training.recipes.schema import SmallGate

_SHARES = {"optos": 0.6, "idrid": 0.27, "hygd": 0.13}
_CONTEXT = 1.75
"""How much wider than the close-up its source is cut, to allow for a first look that is off."""


@dataclass(frozen=True)
class _Look:
    pixels: Pixels
    marks: Canvas
    """Disc and fovea, in these pixels."""

    @classmethod
    def of(cls, view: View, image: PublicImage) -> "_Look":
        pixels = image.pixels()
        landmarks = image.landmarks(pixels.size)
        assert landmarks
        left, top, right, _ = view.box(pixels.size, landmarks)
        marks = (np.array([landmarks.disc, landmarks.fovea]) - (left, top)) / (right - left)
        return cls(see(view, pixels, landmarks), marks * view.width - 0.5)


class GateLessons:
    def __init__(self, images: list[PublicImage], recipe: SmallGate) -> None:
        self.recipe, self.side = recipe, recipe.view.width
        self.images = [image for image in images if image.marks]
        side, close_up = round(1.25 * self.side), recipe.close_up
        whole = replace(recipe.view, width=side, height=side)
        close = replace(close_up, width=round(side * _CONTEXT), span=close_up.span * _CONTEXT)
        self.looks = [(_Look.of(whole, image), _Look.of(close, image)) for image in self.images]
        # An eye with many images counts for more than an eye with one, but not in proportion.
        per_eye = Counter(image.eye for image in self.images)
        weights = np.array([per_eye[image.eye] ** -0.7 for image in self.images])
        sources = np.array([image.source for image in self.images])
        for source, share in _SHARES.items():
            weights[sources == source] *= share / weights[sources == source].sum()
        self.weights = weights / weights.sum()

    def batches(self, rng: Generator) -> list[list[int]]:
        shape = self.recipe.batches_per_epoch, self.recipe.batch_size
        return list(rng.choice(len(self.images), shape, p=self.weights).tolist())

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        if rng.random() < 0.05:
            return self._example(not_a_retina(rng, self.side), rng, kind=KINDS.index(None))
        image, close = self.images[index], rng.random() < 0.55
        scene = self._scene(image, self.looks[index][close], close, rng)
        canvas, hidden, cause = scene.canvas, np.zeros((self.side, self.side), np.float32), -1
        if rng.random() < 0.6:
            cause = int(rng.integers(len(CAUSES)))
            canvas, hidden = FAULTS[CAUSES[cause]](scene, rng)
        marks = np.array([scene.landmarks.disc, scene.landmarks.fovea]) / self.side
        criteria = _with_real_quality(failed_criteria(hidden, scene.lit, scene.landmarks), image)
        # Each look answers only for the criteria that it can see.
        criteria[slice(0, 1) if close else slice(1, None)] = UNKNOWN
        camera = Camera.ULTRA_WIDEFIELD if image.source == "optos" else Camera.CONVENTIONAL
        cells = (self.side // STRIDE,) * 2
        return self._example(
            canvas,
            rng,
            kind=-1 if close else KINDS.index(camera),
            criteria=criteria,
            cause=cause if hidden.mean() > 0.08 else -1,
            marks=marks,
            obscured=cv2.resize(hidden * scene.lit, cells, interpolation=cv2.INTER_AREA),
        )

    def _scene(self, image: PublicImage, look: _Look, close: bool, rng: Generator) -> Scene:
        if close:
            error = rng.choice([0.07, 0.2], p=[0.7, 0.3])
            zoom, shift = _CONTEXT * np.exp(rng.normal(0, error)), rng.normal(0, error / 2, 2)
        elif image.source == "optos":
            zoom, shift = np.exp(rng.uniform(-0.15, 0.4)), rng.normal(0, 0.05, 2)
        else:
            zoom, shift = np.exp(rng.normal(-0.1, 0.16)), rng.normal(0, 0.025, 2)
        flip = rng.choice([-1, 1]) * rng.uniform(0.92, 1.08), rng.choice([-1, 1], p=[0.25, 0.75])
        matrix = placement(len(look.pixels), self.side, zoom, rng.normal(0, 9), shift, flip)
        canvas = warp(look.pixels, matrix, self.side)
        if close and image.source != "optos" and rng.random() < 0.3:
            canvas = two_lasers(canvas, rng)
        elif image.source == "optos" and rng.random() < 0.25:
            # Newer devices have a true-colour mode.
            canvas[..., 0] = np.maximum(canvas[..., 0], canvas[..., 1]) * rng.uniform(1.1, 1.7)
        disc, fovea = (look.marks @ matrix[:, :2].T + matrix[:, 2] + 0.5).tolist()
        return Scene(recolour(canvas, rng), Landmarks(tuple(disc), tuple(fovea)))

    def _example(
        self,
        canvas: Canvas,
        rng: Generator,
        kind: int,
        criteria: Canvas | None = None,
        cause: int = -1,
        marks: Canvas | None = None,
        obscured: Canvas | None = None,
    ) -> dict[str, Any]:
        cells = (self.side // STRIDE,) * 2
        return {
            "image": resample(canvas.astype(np.float32), rng, coarsest=0.8, noise=4),
            "kind": kind,
            "criteria": np.float32(
                np.full(len(CRITERIA), UNKNOWN) if criteria is None else criteria
            ),
            "cause": cause,
            "marks": np.float32(np.full((2, 2), -1) if marks is None else marks),
            "obscured": np.float32(np.zeros(cells) if obscured is None else obscured),
        }


def _with_real_quality(simulated: list[float], image: PublicImage) -> Canvas:
    """A fault can make any image poor, but only an image known to be good stays good."""
    real = [
        0 if image.quality == "good" else 1 if image.quality == c else UNKNOWN for c in CRITERIA
    ]
    pairs = zip(simulated, real, strict=True)
    return np.array([1 if 1 in pair else min(pair) for pair in pairs], np.float32)
