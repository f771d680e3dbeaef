"""Lesions and masses, laid on a retina that has none, so that only they tell two images apart.

They come from the table's own rows. `mask` names a PNG whose first bits mark `LESIONS`. `outline`
is an ellipse around a mass: its centre, and then its radii, each along and across the line from
the disc to the fovea, in that line's lengths. Across is downwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from app.exchange.coding import GradeRange
from app.exchange.labels import LabelledImage
from app.imaging.views import LandmarkView, Pixels, see
from app.screening.findings import EDEMA, OTHER_ABNORMALITY, RETINOPATHY, Label, Severity
from training.data.cache import Cache, numbers
from training.data.camera import Canvas, blur, clouds, has_no_blue, placement, to_pixels, warp
from training.data.cohort import Case
from training.recipes.schema import LESIONS, PLACE, UNKNOWN, Augmentation

_FROM_MODERATE = GradeRange(Severity.MODERATE, Severity.SEVERE)
_EXUDATE = LESIONS.index("hard_exudate")


@dataclass(frozen=True)
class Retina:
    pixels: Pixels
    truth: LabelledImage
    lesions: Canvas
    mass: Canvas
    """For each cell of the maps, 1, 0 or `UNKNOWN`. `lesions` has a channel for each kind."""


class Grafts:
    """`view` is the one that examples are cut from, and each `matrix` leads from it to one."""

    def __init__(self, cases: Sequence[Case], cache: Cache, view: LandmarkView) -> None:
        self.cache, self.view = cache, view
        self.masked = [case for case in cases if case.cell("mask")]
        self.outlined = [case for case in cases if case.cell("outline") and _has(case)]
        self.healthy = [case for case in cases if _lacks(case.image, OTHER_ABNORMALITY)]
        self._lifted: dict[Path, tuple[Pixels, Canvas]] = {}

    def retina(self, case: Case, pixels: Pixels, matrix: Canvas) -> Retina:
        """With what the table itself says of each place."""
        size, cells = pixels.shape[1::-1], len(pixels) // PLACE
        lesions = np.full((cells, cells, len(LESIONS)), UNKNOWN, np.float32)
        mass = np.full((cells, cells), UNKNOWN, np.float32)
        if case.cell("mask"):
            lesions = _lesion_cells(warp(self._lesions(case)[0], matrix, size))
        elif _lacks(case.image, RETINOPATHY):
            lesions[:] = 0
        if _lacks(case.image, OTHER_ABNORMALITY):
            mass[:] = 0
        elif case.cell("outline"):
            mass = _mass_cells(warp(self._outline(case), matrix, size) * _lit(pixels), 0)
        hidden = [OTHER_ABNORMALITY] if _has(case) and mass.max() == 0 else []
        labels = {name: label for name, label in case.image.labels.items() if name not in hidden}
        return Retina(pixels, replace(case.image, labels=labels), lesions, mass)

    def lay(self, retina: Retina, matrix: Canvas, how: Augmentation, rng: Generator) -> Retina:
        lesions, mass = rng.random(2)
        if mass < how.masses and _lacks(retina.truth, OTHER_ABNORMALITY):
            return self._with_mass(retina, matrix, rng)
        share = how.lesions / (1 if has_no_blue(retina.pixels) else 4)
        if lesions < share and self.masked and _lacks(retina.truth, RETINOPATHY):
            return self._with_lesions(retina, matrix, rng)
        return retina

    def _with_lesions(self, retina: Retina, matrix: Canvas, rng: Generator) -> Retina:
        masks, change = self._lesions(self.masked[rng.integers(len(self.masked))])
        size, moved = retina.pixels.shape[1::-1], self._moved(matrix, 0.15, rng)
        # Keeping only some of the lesions makes the milder cases that the masked set is short of.
        patches = np.clip(4 * (clouds(rng, len(masks), 7) + rng.uniform(-0.8, 2)), 0, 1)
        masks, keep = warp(masks, moved, size), warp(patches, moved, size) * _lit(retina.pixels)
        if rng.random() < 0.35:
            keep *= blur(masks[..., _EXUDATE].astype(np.float32), 2) < 0.5
        masks = to_pixels(masks * cv2.merge([keep] * len(LESIONS)))
        change = warp(change, moved, size) * cv2.merge([keep * rng.uniform(0.9, 2)] * 3)
        pixels = to_pixels(retina.pixels * (1 + np.maximum(change, -0.8)))
        # Too few pixels to be sure of leave the label unknown.
        areas = np.array(cv2.sumElems(masks)) / 255
        sizes = {EDEMA: (areas[_EXUDATE], 120), RETINOPATHY: (areas.sum(), 50)}
        labels = {n: v for n, v in retina.truth.labels.items() if n not in sizes or sizes[n][0] < 1}
        labels |= {name: Label.PRESENT for name, (area, enough) in sizes.items() if area > enough}
        grades = {RETINOPATHY: _FROM_MODERATE} if areas.sum() > 50 else {}
        truth = replace(retina.truth, labels=labels, grades=grades)
        return Retina(pixels, truth, _lesion_cells(masks), retina.mass)

    def _with_mass(self, retina: Retina, matrix: Canvas, rng: Generator) -> Retina:
        """Healthy tissue is laid through the same outlines, so that a seam proves nothing."""
        host, size, kind = retina.pixels, retina.pixels.shape[1::-1], rng.random()
        moved, labels = self._moved(matrix, 0.3, rng), dict(retina.truth.labels)
        if not self.outlined or kind < 0.3:
            tissue, alpha = (warp(each, moved, size) for each in _dome(self.view.width, rng))
            graft = blur(host.astype(np.float32), rng.uniform(0.5, 8)) * tissue
        else:
            donor = self.outlined[rng.integers(len(self.outlined))]
            shown = self.healthy[rng.integers(len(self.healthy))] if kind > 0.85 else donor
            graft = warp(self.cache.view(shown, self.view), moved, size).astype(np.float32)
            outline = warp(self._outline(donor), moved, size) * blur(_lit(graft), 3) ** 4
            alpha = np.clip(1.6 * blur(outline, len(host) / 70), 0, 1) * _lit(graft)
            rim = ((alpha > 0.02) & (alpha < 0.5) & (_lit(host) > 0)).astype(np.uint8)
            graft *= np.float32(np.divide(cv2.mean(host, rim), np.add(cv2.mean(graft, rim), 1))[:3])
        alpha = alpha * _lit(host)
        mass = retina.mass if self.outlined and kind > 0.85 else _mass_cells(alpha, retina.mass)
        if mass.min() == UNKNOWN or mass.max() == 1:
            del labels[OTHER_ABNORMALITY]
        if (mass == 1).sum() >= 2:
            labels[OTHER_ABNORMALITY] = Label.PRESENT
        # What the graft covers may have been the eye's own disease.
        labels = {n: v for n, v in labels.items() if v is Label.ABSENT or n == OTHER_ABNORMALITY}
        pixels = to_pixels(cv2.blendLinear(graft, host.astype(np.float32), alpha, 1 - alpha))
        truth = replace(retina.truth, labels=labels, grades={})
        return Retina(pixels, truth, np.where(retina.lesions == 0, retina.lesions, UNKNOWN), mass)

    def _moved(self, matrix: Canvas, spread: float, rng: Generator) -> Canvas:
        side, scale = self.view.width, np.exp(rng.normal(0, spread))
        centre = side * rng.normal(0.5, spread / 5, 2)
        move = placement(centre, (side, side), scale, rng.uniform(0, 360), (rng.choice([-1, 1]), 1))
        return np.asarray(matrix @ np.vstack([move, [0, 0, 1]]))

    def _lesions(self, case: Case) -> tuple[Pixels, Canvas]:
        if case.image.path not in self._lifted:
            bits = lesion_bits(case)
            layers = [Image.fromarray((bits >> bit & 1) * 255) for bit in range(len(LESIONS))]
            sized = (layer.resize(case.sighting.size) for layer in layers)
            masks = np.dstack([see(self.view, layer, case.sighting.landmarks) for layer in sized])
            self._lifted[case.image.path] = masks, lift(self.cache.view(case, self.view), masks)
        return self._lifted[case.image.path]

    def _outline(self, case: Case) -> Canvas:
        marks, view = case.sighting.landmarks, self.view
        assert marks
        along, across, *radii = numbers(case.cell("outline"))
        x, y = np.subtract(marks.fovea, marks.disc) / marks.distance * view.width / view.span
        offset = (along - view.centre) * np.array([x, y]) + across * np.sign(x) * np.array([-y, x])
        axes = 2 * np.array(radii) * view.width / view.span
        ellipse = tuple(offset + view.width / 2), tuple(axes), np.degrees(np.arctan2(y, x))
        return cv2.ellipse(np.zeros((view.width,) * 2, np.float32), ellipse, (1,), -1)


def lesion_bits(case: Case) -> Pixels:
    """A relative `mask` starts from its image's folder."""
    with Image.open(case.image.path.parent / case.cell("mask")) as mask:
        return np.array(mask)


def lift(pixels: Pixels, masks: Pixels) -> Canvas:
    """By what share each pixel differs from the healthy tissue around it; 0 outside the lesions."""
    canvas = pixels.astype(np.float32)
    covered = cv2.dilate((masks.max(2) > 40).astype(np.uint8), np.ones((3, 3), np.uint8))
    tissue = ((1 - covered) * (canvas[..., 0] > 20)).astype(np.float32)[..., None]
    # The wide blur takes over inside lesions that the narrow one cannot see across.
    stack = np.dstack([canvas * tissue, tissue])
    sums = blur(stack, 3) + 0.02 * blur(stack, 16)
    healthy = sums[..., :3] / (sums[..., 3:] + 1e-6)
    alpha = blur(covered.astype(np.float32), 0.7) * (canvas[..., 0] > 20)
    return np.asarray(np.clip((canvas - healthy) / (healthy + 8), -0.9, 2) * alpha[..., None])


def _dome(side: int, rng: Generator) -> tuple[Canvas, Canvas]:
    """A simulated raised mass: how it scales each colour, and where it lies."""
    turn, away = rng.uniform(0, 2 * np.pi), side * rng.uniform(0.17, 0.42)
    rows, columns = np.ogrid[:side, :side]
    x, y = columns - side / 2 - away * np.cos(turn), rows - side / 2 - away * np.sin(turn)
    reach = np.hypot(x, y * rng.uniform(0.7, 1.4)) / (away * rng.uniform(0.25, 0.75))
    reach = (reach + rng.uniform(0.01, 0.08) * clouds(rng, side, 9)).astype(np.float32)
    # Pigment takes more of the red laser than of the green.
    green = np.exp(rng.choice([-1, 1]) * rng.uniform(0.1, 0.7) - 0.15)
    tone = np.array([green * rng.uniform(0.25, 0.9), green, green])
    mottle = np.exp(rng.uniform(0, 0.25) * clouds(rng, side, int(rng.integers(12, 50))))
    rim = np.exp(rng.uniform(-0.5, 0.9) * np.exp(-(((reach - 0.9) / rng.uniform(0.04, 0.2)) ** 2)))
    alpha = np.clip((1 - reach) / rng.uniform(0.02, 0.2), 0, 1)
    return np.asarray((mottle * rim)[..., None] * tone, np.float32), alpha


def _has(case: Case) -> bool:
    return case.image.labels.get(OTHER_ABNORMALITY) is Label.PRESENT


def _lacks(image: LabelledImage, disease: str) -> bool:
    return image.labels.get(disease) is Label.ABSENT


def _lit(pixels: Canvas) -> Canvas:
    return np.asarray(np.maximum(pixels[..., 0], pixels[..., 1]) > 15, np.float32)


def _cover(masks: Canvas) -> Canvas:
    cells = (len(masks) // PLACE,) * 2
    return cv2.resize(masks.astype(np.float32), cells, interpolation=cv2.INTER_AREA)


def _lesion_cells(masks: Pixels) -> Canvas:
    area = _cover(masks) * PLACE**2 / 255
    return np.where(area >= 2, 1, np.where(area < 0.1, 0, UNKNOWN)).astype(np.float32)


def _mass_cells(outline: Canvas, elsewhere: Canvas | float) -> Canvas:
    """An outline is rough, so the cells around it teach nothing."""
    cover = _cover(outline)
    near = cv2.dilate(cover, np.ones((3, 3), np.uint8)) > 0.05
    return np.where(cover > 0.85, 1, np.where(near, UNKNOWN, elsewhere)).astype(np.float32)
