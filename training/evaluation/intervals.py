"""Figures with their 95% confidence intervals, as DLIFS gives them. Needs no torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

REPLICATES = 1000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.1%}"` gives `90.0% (74.4%–96.5%)`."""
        return f"{self.value:{spec}} ({self.low:{spec}}–{self.high:{spec}})"


def proportion(count: int, total: int) -> Estimate | None:
    """With its Wilson score interval. None out of nothing."""
    if not total:
        return None
    low, high = proportion_confint(count, total, method="wilson")
    return Estimate(float(count / total), float(low), float(high), int(total))


def auc(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike | None = None) -> Estimate | None:
    """With a percentile bootstrap that draws whole groups, such as patients.

    None unless there are both positives and negatives.
    """
    positive = np.asarray(labels, bool)
    if positive.all() or not positive.any():
        return None
    group = np.unique(np.arange(len(positive)) if groups is None else groups, return_inverse=True)[
        1
    ]
    rank = np.unique(scores, return_inverse=True)[1]
    rng, count = np.random.default_rng(0), group.max() + 1
    replicates: list[float] = []
    while len(replicates) < REPLICATES:
        weights = np.bincount(rng.integers(count, size=count), minlength=count)[group]
        if weights[positive].any() and weights[~positive].any():
            replicates.append(weighted_auc(positive, rank, weights))
    low, high = np.percentile(replicates, [2.5, 97.5])
    return Estimate(float(roc_auc_score(positive, scores)), float(low), float(high), len(positive))


def weighted_auc(
    positive: NDArray[np.bool_], rank: NDArray[np.intp], weights: NDArray[np.intp]
) -> float:
    """Mann and Whitney's form. scikit-learn would check and sort again for each replicate."""
    ill, well = (np.bincount(rank, weights * side) for side in (positive, ~positive))
    return float(ill @ (well.cumsum() - well / 2) / (ill.sum() * well.sum()))
