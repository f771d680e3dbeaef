"""Cached images as examples to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from app.imaging.views import LandmarkView, Pixels, View, WholeView
from training.data.cache import Cache
from training.data.camera import Canvas, placement, rephotograph, warp
from training.data.cohort import Case
from training.data.grafts import Grafts
from training.data.sampling import Draw, Sampler
from training.data.targets import classes, severities
from training.recipes.schema import NetworkRecipe, heads

FINER = 1.2
"""Examples are cut from a finer view than their own, so that turning them does not blur them."""
_MARGIN = 1.15


class Examples:
    def __init__(self, cases: Sequence[Case], cache: Cache, recipe: NetworkRecipe) -> None:
        self.cache, self.recipe, self.sampler = cache, recipe, Sampler(cases, recipe)
        self.cases, self.batches = self.sampler.cases, self.sampler.batches
        view = recipe.view
        cut = widened(view, _MARGIN) if isinstance(view, LandmarkView) else None
        self.grafts = Grafts(self.cases, cache, cut) if cut else None

    @property
    def labels(self) -> np.ndarray:
        """Case by head."""
        found = [classes(case.image, self.recipe.outputs) for case in self.cases]
        return np.array(found, int).reshape(len(found), len(heads(self.recipe.outputs)))

    @property
    def ratios(self) -> list[list[float]]:
        """Equation 2's ω for each head, among the known labels, as often as they are drawn."""
        shares = [
            np.array([self.sampler.weights[column == level].sum() for level in range(count)])
            for column, count in zip(
                self.labels.T, heads(self.recipe.outputs).values(), strict=True
            )
        ]
        return [(share / share.sum()).tolist() for share in shares]

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        case, recipe, rng = self.cases[draw.case], self.recipe, np.random.default_rng(draw.seed)
        source = self.cache.view(case, self.grafts.view if self.grafts else self._uncropped(case))
        matrix = self._placement(source, rng)
        pixels = warp(source, matrix, (recipe.view.width, recipe.view.height))
        truth, extra = case.image, {}
        if self.grafts:
            retina, same = self.grafts.retina(case, pixels, matrix), np.random.default_rng(draw.eye)
            retina = self.grafts.lay(retina, matrix, recipe.augmentation, same)
            pixels, truth = retina.pixels, retina.truth
            extra["places"] = np.dstack([retina.lesions, retina.mass]).astype(np.float32)
        return extra | {
            "image": rephotograph(pixels, recipe.augmentation, rng),
            "eye": draw.eye,
            "labels": np.array(classes(truth, recipe.outputs)),
            "severity": np.array(severities(truth, recipe.outputs)),
        }

    def plain(self) -> Iterator[Pixels]:
        """Each case's view, as the service cuts it."""
        return (self.cache.view(case, self.recipe.view) for case in self.cases)

    def drawn(self, batches: int) -> Iterator[dict[str, Any]]:
        """At most an epoch, augmented as in training, but the same every time."""
        epoch = self.batches(np.random.default_rng(0))
        return (self[draw] for batch in epoch[:batches] for draw in batch)

    def _uncropped(self, case: Case) -> View:
        """Where the view crops the image's sides, keep them, to crop at random."""
        view, (width, height) = self.recipe.view, case.sighting.size
        assert isinstance(view, WholeView)
        margin = round((view.height * width / height - view.width) / 2) * (view.fit == "height")
        # No camera's image is twice as wide as the view.
        return replace(view, width=view.width + 2 * min(max(margin, 0), view.width // 2))

    def _placement(self, source: Pixels, rng: Generator) -> Canvas:
        view, how = self.recipe.view, self.recipe.augmentation
        size, centre = np.array([view.width, view.height]), (np.array(source.shape[1::-1]) - 1) / 2
        if not self.grafts:
            centre = (size - 1) / 2 + rng.integers(source.shape[1::-1] - size + 1)
        scale = np.exp(rng.normal(0, how.zoom)) / (FINER if self.grafts else 1)
        centre = centre + rng.normal(0, how.shift, 2) * size / scale
        angle, flip = rng.uniform(-how.rotation, how.rotation), rng.choice([-1, 1], 2)
        return placement(centre, (view.width, view.height), scale, angle, flip)


def widened(view: LandmarkView, margin: float) -> LandmarkView:
    return LandmarkView(round(view.width * margin * FINER), view.span * margin, view.centre)
