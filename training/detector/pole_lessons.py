"""What the posterior-pole detector learns from.

IDRiD gives the grades. Optos eyes come in pairs, for EyeCon. Clear poles from Optos and HYGD come
both as they are and with IDRiD's lesions laid on them, so that only a lesion tells the two apart.
"""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from app.imaging.views import see
from training.data.camera import (
    Canvas,
    blur,
    clouds,
    dust,
    placement,
    recolour,
    resample,
    two_lasers,
    warp,
)
from training.data.public import EDEMA, RETINOPATHY, PublicImage
from training.detector.lesions import lesion_masks, lift
from training.detector.losses import UNKNOWN
from training.detector.pairs import OptosPairs
from training.detector.small import LESIONS, STRIDE
from training.recipes.schema import SmallDetector

DISEASES = (EDEMA, RETINOPATHY)
_EXUDATE = LESIONS.index("hard_exudate")


class PoleLessons:
    def __init__(self, images: list[PublicImage], recipe: SmallDetector) -> None:
        self.recipe, self.side = recipe, recipe.view.width
        self.images = [
            image
            for image in images
            if image.marks
            and (RETINOPATHY in image.grades or image.clear_pole or OptosPairs.takes(image))
        ]
        # A little finer than the view, so that turning it does not blur it.
        view = replace(recipe.view, width=round(1.25 * self.side), span=1.1 * recipe.view.span)
        self.poles, self.lesions = [], {}
        for index, image in enumerate(self.images):
            pixels = image.pixels()
            self.poles.append(see(view, pixels, image.landmarks(pixels.size)))
            if image.lesion_mask:
                self.lesions[index] = lift(self.poles[-1], lesion_masks(image, view))
        self.pairs = OptosPairs(self.images)
        self.graded = [i for i, image in enumerate(self.images) if RETINOPATHY in image.grades]
        self.others = [i for i, image in enumerate(self.images) if image.source == "hygd"]
        shares = {d: np.mean([self.images[i].grades[d] > 0 for i in self.graded]) for d in DISEASES}
        self.ratios = {disease: [1 - float(p), float(p)] for disease, p in shares.items()}

    def batches(self, rng: Generator) -> list[list[int]]:
        count, graded = self.recipe.batches_per_epoch, self.recipe.batch_size - 5
        order = np.resize(rng.permutation(self.graded), (count, graded)).tolist()
        for batch in order:
            batch += [*self.pairs.pair(rng), self.pairs.clear(rng), self.pairs.clear(rng)]
            batch.append(int(rng.choice(self.others)))
        return list(order)

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        image = self.images[index]
        matrix = self._placement(rng)
        canvas = warp(self.poles[index], matrix, self.side)
        clear = image.clear_pole or image.grades.get(RETINOPATHY) == 0
        severity = [image.grades.get(disease, 0 if clear else UNKNOWN) for disease in DISEASES]
        masks = np.zeros((self.side, self.side, len(LESIONS)), np.float32) if clear else None
        eye = self.pairs.eyes[index]
        if index in self.lesions:
            masks = warp(self.lesions[index].masks, matrix, self.side)
        elif clear and rng.random() < (0.25 if image.grades else 0.4):
            canvas, masks = self._with_lesions(canvas, rng)
            severity, eye = _severity(masks), -int(rng.integers(1, 2**62))
        lasers = image.source == "optos"
        if not lasers and (lasers := rng.random() < 0.4):
            canvas = two_lasers(canvas, rng)
        canvas = _with_artefacts(canvas, rng)
        if rng.random() < (0.45 if lasers else 0.1):
            canvas = dust(canvas, rng)
        canvas = recolour(canvas, rng)
        coarsest = 0.85 if image.source == "optos" else 0.62
        return {
            "image": resample(canvas, rng, coarsest, noise=4),
            "eye": eye,
            "severity": np.array(severity),
            "labels": np.minimum(severity, 1),
            "lesions": _cells(masks, self.side // STRIDE),
        }

    def _placement(self, rng: Generator) -> Canvas:
        zoom, shift = 1.1 * np.exp(rng.normal(0, 0.08)), rng.normal(0, 0.025, 2)
        flip = rng.choice([-1, 1]), rng.choice([-1, 1])
        return placement(len(self.poles[0]), self.side, zoom, rng.normal(0, 15), shift, flip)

    def _with_lesions(self, canvas: Canvas, rng: Generator) -> tuple[Canvas, Canvas]:
        donor = self.lesions[int(rng.choice(list(self.lesions)))]
        matrix = self._placement(rng)
        masks, change = warp(donor.masks, matrix, self.side), warp(donor.change, matrix, self.side)
        # Keeping only some of the lesions makes the mild cases that the public set is short of.
        keep = np.clip(4 * (clouds(rng, self.side, 7) + rng.uniform(-0.8, 2)), 0, 1)
        keep *= canvas[..., 0] + canvas[..., 1] > 30
        if rng.random() < 0.35:
            keep *= blur(masks[..., _EXUDATE], 2) < 0.5
        keep = keep[..., None]
        return canvas * (1 + np.maximum(rng.uniform(0.9, 2) * change * keep, -0.8)), masks * keep


def _severity(masks: Canvas) -> list[int]:
    """Grades for laid-on lesions, by their area in pixels. Too few to be sure of stay unknown."""
    areas = masks.sum((0, 1)) / 255
    edema = 0 if areas[_EXUDATE] < 1 else 2 if areas[_EXUDATE] > 120 else UNKNOWN
    return [edema, 0 if areas.sum() < 1 else 2 if areas.sum() > 50 else UNKNOWN]


def _cells(masks: Canvas | None, side: int) -> Canvas:
    """1 where a cell of the map holds a lesion, 0 where it does not, -1 where unknown."""
    if masks is None:
        return np.full((side, side, len(LESIONS)), -1, np.float32)
    area = cv2.resize(masks, (side, side), interpolation=cv2.INTER_AREA) * STRIDE**2 / 255
    return np.where(area >= 2, 1, np.where(area < 0.1, 0, -1)).astype(np.float32)


def _with_artefacts(canvas: Canvas, rng: Generator) -> Canvas:
    """The mild blur, haze and uneven light that the gate lets through."""
    side = len(canvas)
    if rng.random() < 0.2:
        canvas = blur(canvas, rng.uniform(0.5, 1.5))
    if rng.random() < 0.2:
        canvas = canvas + rng.uniform(0.1, 0.5) * (canvas.mean((0, 1)) - canvas) * (canvas > 12)
    light = np.exp(rng.uniform(0, 0.2) * clouds(rng, side, 4))
    return np.asarray(canvas * light[..., None], np.float32)
