"""What the optic-disc detector learns from.

Each batch draws evenly on every set and label, so that neither a camera nor its framing predicts
glaucoma. Optos eyes come in pairs, for EyeCon.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from app.imaging.views import LandmarkView, Pixels, cut, see
from training.data.camera import blur, clouds, placement, recolour, resample, two_lasers, warp
from training.data.public import GLAUCOMA, PublicImage
from training.detector.losses import UNKNOWN
from training.detector.pairs import OptosPairs
from training.recipes.schema import SmallDetector

DISEASES = (GLAUCOMA,)
CROPPED_SETS = {"kim": 0.72, "acrima": 0.62}
"""Sets that hold only the disc, and about how wide their crops are in disc-to-fovea distances."""
_MARGIN = 1.15


def disc_view(image: PublicImage, view: LandmarkView) -> Pixels:
    pixels = image.pixels()
    if image.source not in CROPPED_SETS:
        return see(view, pixels, image.landmarks(pixels.size))
    padded = np.pad(
        np.asarray(pixels), [(pixels.height,) * 2, (pixels.width,) * 2, (0, 0)], "reflect"
    )
    half = view.span / CROPPED_SETS[image.source] / 2
    box = np.array([1.5 - half, 1.5 - half, 1.5 + half, 1.5 + half]) * (*pixels.size, *pixels.size)
    return cut(Image.fromarray(padded), tuple(box.tolist()), (view.width, view.width))


def has_disc(image: PublicImage) -> bool:
    return image.source in CROPPED_SETS or image.marks is not None


class DiscLessons:
    def __init__(self, images: list[PublicImage], recipe: SmallDetector) -> None:
        self.recipe, self.side = recipe, recipe.view.width
        self.images = [
            image
            for image in images
            if has_disc(image) and (GLAUCOMA in image.grades or OptosPairs.takes(image))
        ]
        view = replace(recipe.view, width=round(1.4 * self.side), span=_MARGIN * recipe.view.span)
        self.discs = [disc_view(image, view) for image in self.images]
        self.pairs = OptosPairs(self.images)
        groups = [(image.source, image.grades.get(GLAUCOMA, 0) > 0) for image in self.images]
        sizes = Counter(groups)
        weights = np.array([(group[0] != "optos") / sizes[group] for group in groups])
        self.weights = weights / weights.sum()
        self.ratios = {GLAUCOMA: [0.5, 0.5]}

    def batches(self, rng: Generator) -> list[list[int]]:
        shape = self.recipe.batches_per_epoch, self.recipe.batch_size - 4
        drawn = rng.choice(len(self.images), shape, p=self.weights).tolist()
        return [[*batch, *self.pairs.pair(rng), *self.pairs.pair(rng)] for batch in drawn]

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        image, disc = self.images[index], self.discs[index]
        zoom, shift = _MARGIN * np.exp(rng.normal(0, 0.14)), rng.normal(0, 0.035, 2)
        flip = rng.choice([-1, 1]) * rng.uniform(0.95, 1.05), rng.choice([-1, 1], p=[0.2, 0.8])
        matrix = placement(len(disc), self.side, zoom, rng.normal(0, 12), shift, flip)
        canvas = warp(disc, matrix, self.side, cv2.BORDER_REFLECT)
        if image.source != "optos" and rng.random() < 0.3:
            canvas = two_lasers(canvas, rng)
        if rng.random() < 0.3:
            canvas = blur(canvas, rng.uniform(0.5, 2))
        canvas *= np.exp(rng.uniform(0, 0.12) * clouds(rng, self.side, 3))[..., None]
        severity = np.array([image.grades.get(GLAUCOMA, UNKNOWN)])
        # On an Optos export at half scale, the whole view is about 80 pixels wide.
        coarsest = 0.8 if image.source == "optos" else 0.45
        return {
            "image": resample(recolour(recolour(canvas, rng), rng), rng, coarsest, noise=4),
            "eye": self.pairs.eyes[index],
            "severity": severity,
            "labels": np.minimum(severity, 1),
        }
