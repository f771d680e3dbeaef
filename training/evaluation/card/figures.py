"""A measured figure, as the model card shows it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from training.evaluation import intervals


@dataclass(frozen=True)
class Figure:
    what: str
    measured_on: str
    shown: str
    n: int
    """Zero where there was nothing to measure on."""
    value: float = float("nan")


def share(what: str, on: str, outcomes: ArrayLike) -> Figure:
    hits = np.asarray(outcomes, bool)
    return _estimated(what, on, intervals.proportion(int(hits.sum()), hits.size), ".1%")


def auc(what: str, on: str, labels: ArrayLike, scores: ArrayLike, groups: ArrayLike) -> Figure:
    return _estimated(f"{what}: AUC", on, intervals.auc(labels, scores, groups), ".3f")


def _estimated(what: str, on: str, estimate: intervals.Estimate | None, style: str) -> Figure:
    if estimate is None:
        return Figure(what, on, "", 0)
    return Figure(what, on, format(estimate, style), estimate.n, estimate.value)
