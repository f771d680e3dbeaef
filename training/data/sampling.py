"""Which images a network learns from, how often, and in which batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from app.imaging.views import LandmarkView
from training.data.cohort import Case
from training.data.splits import grouped
from training.recipes.schema import NetworkRecipe, Source


class Draw(NamedTuple):
    """Each example has its own seed, so neither workers nor a restart change what is learnt."""

    case: int
    seed: int
    eye: int
    """Shared by the examples of a batch that show one eye. It seeds what is laid on that eye."""


class Sampler:
    def __init__(self, cases: Sequence[Case], recipe: NetworkRecipe) -> None:
        self.recipe = recipe
        self.cases: list[Case] = []
        # Neither the order of a table's rows nor those that are not drawn change a run.
        cases = sorted(cases, key=lambda case: case.fingerprint)
        sources, weights = recipe.mix or [Source(share=1)], []
        ranks = [next((n for n, s in enumerate(sources) if _in(c, s)), None) for c in cases]
        for number, source in enumerate(sources):
            own = [_relabelled(c, source) for c, n in zip(cases, ranks, strict=True) if n == number]
            own = [case for case in own if source.share and _teaches(case, source, recipe)]
            self.cases += own
            weights += _weights(own, source) if recipe.mix else [1.0] * len(own)
        self.weights = np.array(weights) / (sum(weights) or 1)
        # An eye on another date is another eye here: it may have changed.
        self._visits = grouped(range(len(self.cases)), lambda i: self.cases[i].image.visit)

    def batches(self, rng: Generator) -> list[list[Draw]]:
        """One epoch."""
        recipe = self.recipe
        if recipe.mix:
            count = recipe.batches_per_epoch or -(-len(self.cases) // recipe.batch_size)
            size = -(-recipe.batch_size // (2 if recipe.agreement else 1))
            drawn = rng.choice(len(self.cases), (count, size), p=self.weights).tolist()
            batches = [[self._pictures(index, rng) for index in batch] for batch in drawn]
        else:
            alone = [[index] for index in range(len(self.cases))]
            eyes = alone if recipe.model == "dlifs" else list(self._visits.values())
            batches = pack(eyes * recipe.copies, recipe.batch_size, rng)[: recipe.batches_per_epoch]
        return [[draw for eye in batch for draw in _seeded(eye, rng)] for batch in batches]

    def _pictures(self, index: int, rng: Generator) -> list[int]:
        """For agreement: with another picture of the eye, or else the same to augment again."""
        if not self.recipe.agreement:
            return [index]
        return [index, int(rng.choice(self._visits[self.cases[index].image.visit]))]


def pack(eyes: Sequence[list[int]], size: int, rng: Generator) -> list[list[list[int]]]:
    """Eyes in random order, each into the first batch with room for all its images."""
    batches: list[list[list[int]]] = []
    unfilled: list[list[list[int]]] = []
    for eye in (eyes[number] for number in rng.permutation(len(eyes))):
        for images in (eye[start : start + size] for start in range(0, len(eye), size)):
            batch = next((b for b in unfilled if sum(map(len, b)) + len(images) <= size), None)
            if batch is None:
                batches.append(batch := [])
                unfilled.append(batch)
            batch.append(images)
            unfilled = [b for b in unfilled if sum(map(len, b)) < size]
    return batches


def _seeded(pictures: list[int], rng: Generator) -> list[Draw]:
    eye, *seeds = rng.integers(2**62, size=1 + len(pictures)).tolist()
    return [Draw(index, seed, eye) for index, seed in zip(pictures, seeds, strict=True)]


def _in(case: Case, source: Source) -> bool:
    return all(case.cell(column).casefold() in values for column, values in source.where.items())


def _relabelled(case: Case, source: Source) -> Case:
    return replace(case, image=replace(case.image, labels=case.image.labels | source.labels))


def _teaches(case: Case, source: Source, recipe: NetworkRecipe) -> bool:
    if recipe.leave_out == case.cell("set"):
        return False
    if recipe.is_gate:
        return recipe.model == "gate" or case.image.poor is not None
    if isinstance(recipe.view, LandmarkView) and not case.sighting.landmarks:
        return False
    # An eye with no label can still teach agreement, where a source asks for it by name.
    labelled = recipe.diseases.keys() & case.image.labels.keys()
    wanted = labelled or (recipe.agreement and source.where)
    return bool(wanted) and not (recipe.good_only and case.poor)


def _weights(cases: list[Case], source: Source) -> list[float]:
    """An eye with many images counts for more than an eye with one, but not in proportion."""
    images = Counter(case.image.eye for case in cases)
    weights = [images[case.image.eye] ** -0.7 for case in cases]
    rows = [case.image.cells | case.image.labels for case in cases]
    kinds = [tuple(row.get(name) for name in source.balance) for row in rows]
    totals: dict[object, float] = {}
    for kind, weight in zip(kinds, weights, strict=True):
        totals[kind] = totals.get(kind, 0) + weight
    return [source.share * w / totals[k] / len(totals) for k, w in zip(kinds, weights, strict=True)]
