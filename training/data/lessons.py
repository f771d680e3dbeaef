"""A label table's cached images, as batches to learn from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from app.imaging.views import Pixels, View
from app.screening.findings import Label
from training.data.cache import Cache
from training.data.cohort import Case
from training.data.splits import grouped
from training.detector.losses import UNKNOWN
from training.recipes.schema import Augmentation, TableRecipe

SEVERITY = {label: rank for rank, label in enumerate(Label)}
# The data workers own the cores.
cv2.setNumThreads(0)


@dataclass(frozen=True)
class TableLessons:
    cases: Sequence[Case]
    cache: Cache
    name: str
    """Of the cached view, which holds `view` at its centre."""
    view: View
    levels: Mapping[str, tuple[Label, ...]]
    """The classes of each disease."""
    recipe: TableRecipe
    by_eye: bool = True
    copies: int = 1
    most_batches: int | None = None

    @cached_property
    def eyes(self) -> list[int]:
        """An eye on another date is another eye here: it may have changed."""
        numbers = {case.image.visit: number for number, case in enumerate(self.cases)}
        return [numbers[case.image.visit] for case in self.cases]

    @property
    def ratios(self) -> dict[str, list[float]]:
        """Equation 2's ω, among the known labels."""
        ratios = {}
        for column, (disease, levels) in enumerate(self.levels.items()):
            counts = Counter(self.labels(case)[column] for case in self.cases)
            known = counts.total() - counts[UNKNOWN]
            ratios[disease] = [counts[level] / known for level in range(len(levels))]
        return ratios

    def labels(self, case: Case) -> list[int]:
        """For a disease of two classes `suspicious` is positive, as it leads to a referral."""
        tops = (len(levels) - 1 for levels in self.levels.values())
        return list(map(min, self.severity(case), tops))

    def severity(self, case: Case) -> list[int]:
        known = case.image.labels
        return [SEVERITY[known[name]] if name in known else UNKNOWN for name in self.levels]

    def batches(self, rng: Generator) -> list[list[int]]:
        units = grouped(range(len(self.cases)), lambda i: self.eyes[i] if self.by_eye else i)
        packed = pack([*units.values()] * self.copies, self.recipe.batch_size, rng)
        return packed[: self.most_batches]

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        case = self.cases[index]
        pixels = self.cache.view(case, self.name)
        return {
            "image": augment(pixels, self.view, self.recipe.augmentation, rng),
            "eye": self.eyes[index],
            "labels": np.array(self.labels(case)),
            "severity": np.array(self.severity(case)),
        }

    def plain(self, case: Case) -> Pixels:
        """The view as the service cuts it."""
        pixels = self.cache.view(case, self.name)
        left, top = _slack(pixels, self.view) // 2
        return pixels[top : top + self.view.height, left : left + self.view.width]

    def plain_batches(self) -> Iterator[Pixels]:
        for start in range(0, len(self.cases), size := self.recipe.batch_size):
            yield np.stack([self.plain(case) for case in self.cases[start : start + size]])


def pack(eyes: Sequence[list[int]], size: int, rng: Generator) -> list[list[int]]:
    """Eyes in random order, each into the first batch with room for all its images."""
    batches: list[list[int]] = []
    unfilled: list[list[int]] = []
    for eye in (eyes[number] for number in rng.permutation(len(eyes))):
        for images in (eye[start : start + size] for start in range(0, len(eye), size)):
            batch = next((b for b in unfilled if len(b) + len(images) <= size), None)
            if batch is None:
                batches.append(batch := [])
                unfilled.append(batch)
            batch += images
            unfilled = [b for b in unfilled if len(b) < size]
    return batches


def augment(pixels: Pixels, view: View, how: Augmentation, rng: Generator) -> Pixels:
    """Crop, turn, flip and brighten. What a turn brings in from past the edge is black."""
    size = np.array([view.width, view.height])
    middle = (size - 1) / 2
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-how.rotation, how.rotation), 1)[:, :2]
    linear = np.diag(rng.choice([-1, 1], 2)) @ turn
    offset = middle - linear @ (middle + rng.integers(_slack(pixels, view) + 1))
    placed = cv2.warpAffine(pixels, np.column_stack([linear, offset]), (view.width, view.height))
    factor = rng.uniform(*how.brightness) if rng.random() < how.brightness_probability else 1
    return np.asarray(cv2.convertScaleAbs(placed, alpha=factor), np.uint8)


def _slack(pixels: Pixels, view: View) -> np.ndarray:
    return np.array([pixels.shape[1] - view.width, pixels.shape[0] - view.height])
