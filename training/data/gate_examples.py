"""What the shipped gate learns from: both of its looks at real images, with and without faults."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from app.imaging.views import Landmarks, WholeView
from app.inference.gate import KINDS
from app.screening.assessment import Camera
from app.screening.quality import CAUSES, CRITERIA
from training.data import camera
from training.data.cohort import Case
from training.data.criteria import failed_criteria
from training.data.examples import FINER, Examples, widened
from training.data.faults import FAULTS, Scene
from training.data.not_retinas import not_a_retina
from training.data.sampling import Draw
from training.recipes.schema import GATE_CELL, UNKNOWN

_CONTEXT = 1.75
"""How much wider than the close-up its source is cut, to allow for a first look that is off."""
_PLAINLY_GOOD = 0.3
"""Under this probability of being poor, the starting gate's word stands in for a label."""


class GateExamples(Examples):
    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        case, how, side = self.cases[draw.case], self.recipe.augmentation, self.recipe.view.width
        rng, cells = np.random.default_rng(draw.seed), (side // GATE_CELL,) * 2
        hidden, marks = np.zeros((side, side), np.float32), np.full((2, 2), -1.0)
        criteria, cause, kind = np.full(len(CRITERIA), UNKNOWN), UNKNOWN, KINDS.index(None)
        if rng.random() < how.not_a_retina:
            canvas = not_a_retina(rng, side)
        else:
            scene = self._scene(case, close := rng.random() < 0.55, rng)
            canvas, found = scene.canvas, case.sighting.landmarks is not None
            if case.cell("cause") in CAUSES:
                cause = CAUSES.index(case.cell("cause"))
            elif found and rng.random() < how.faults:
                canvas, hidden = FAULTS[CAUSES[number := rng.integers(len(CAUSES))]](scene, rng)
                cause = int(number) if hidden.mean() > 0.08 else UNKNOWN
            # A fault can make any image poor, but only an image known to be good stays good.
            both = np.array([failed_criteria(hidden, scene.lit, scene.landmarks), _real(case)])
            criteria = np.where(both.max(0) == 1, 1, both.min(0))
            # Each look answers only for the criteria that it can see.
            criteria[slice(0, 1) if close else slice(1, None)] = UNKNOWN
            marks = np.array([scene.landmarks.disc, scene.landmarks.fovea]) / side
            marks = marks if found else np.full((2, 2), UNKNOWN)
            hidden = hidden * scene.lit + np.float32(UNKNOWN * case.poor)
            kind = UNKNOWN if close else KINDS.index(_camera(case))
        return {
            "image": camera.resample(camera.to_pixels(canvas), rng, coarsest=0.8),
            "kind": kind,
            "criteria": criteria.astype(np.float32),
            "causes": cause,
            "marks": marks.astype(np.float32),
            "obscured": cv2.resize(hidden, cells, interpolation=cv2.INTER_AREA),
        }

    def _scene(self, case: Case, close: bool, rng: Generator) -> Scene:
        recipe, (width, height), side = self.recipe, case.sighting.size, self.recipe.view.width
        assert recipe.close_up
        # Where nothing can be found, a first look lands about here.
        guess = Landmarks((0.2 * width, height / 2), (0.53 * width, height / 2))
        landmarks = case.sighting.landmarks or guess
        whole = WholeView(round(FINER * side), round(FINER * side), "pad")
        view = widened(recipe.close_up, _CONTEXT) if close else whole
        source = self.cache.view(
            replace(case, sighting=replace(case.sighting, landmarks=landmarks)), view
        )
        if close:
            error = rng.choice([0.07, 0.2], p=[0.7, 0.3])
            zoom, shift = rng.normal(0, error), error / 2
        elif _camera(case) is Camera.ULTRA_WIDEFIELD:
            zoom, shift = rng.uniform(-0.15, 0.4), 0.05
        else:
            zoom, shift = rng.normal(-0.06, 0.14), 0.025
        flip = rng.choice([-1, 1]) * rng.uniform(0.92, 1.08), rng.choice([-1, 1], p=[0.25, 0.75])
        centre = (len(source) - 1) / 2 + rng.normal(0, shift, 2) * side * FINER
        angle = rng.uniform(-1, 1) * recipe.augmentation.rotation
        matrix = camera.placement(centre, (side, side), np.exp(zoom) / FINER, angle, flip)
        pixels = camera.warp(source, matrix, (side, side))
        if camera.has_no_blue(pixels) and rng.random() < 0.25:
            # Newer devices have a true-colour mode.
            pixels[..., 0] = cv2.convertScaleAbs(
                pixels[..., :2].max(2), alpha=rng.uniform(1.1, 1.7)
            )
        elif close and not case.poor and rng.random() < recipe.augmentation.two_lasers:
            pixels = camera.two_lasers(pixels, rng)
        if rng.random() < recipe.augmentation.other_camera:
            pixels = camera.recolour(pixels, rng)
        left, top, right, _ = view.box((width, height), landmarks)
        marks = (np.array([landmarks.disc, landmarks.fovea]) - (left, top)) / (right - left)
        disc, fovea = ((marks * view.width - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5).tolist()
        return Scene(pixels.astype(np.float32), Landmarks(tuple(disc), tuple(fovea)))


def _real(case: Case) -> list[float]:
    """A verdict for each of `CRITERIA`. A poor image may list those that it fails in `criteria`."""
    if case.image.poor:
        failed = case.cell("criteria").split() or CRITERIA[1:]
        return [1 if name in failed else UNKNOWN for name in CRITERIA]
    probability = case.sighting.poor_probability
    good = case.image.poor is False or (probability is not None and probability < _PLAINLY_GOOD)
    return [0 if good else UNKNOWN] * len(CRITERIA)


def _camera(case: Case) -> Camera:
    """The starting gate is not believed about an image that it turned back."""
    stated = case.cell("camera") or not case.sighting.turned_back
    return case.sighting.camera if stated and case.sighting.camera else Camera.CONVENTIONAL
