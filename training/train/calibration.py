"""Turning a detector's scores into probabilities, for a sample that is half positive."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from training.data.examples import Examples
from training.networks.registered import RegisteredDetector
from training.train.scoring import logits_of

_MOST_BATCHES = 100
_LEAST_SLOPE = 0.1
"""A few validation eyes must never turn a detector's ranking upside down."""


def calibrate(network: RegisteredDetector, validation: Examples) -> None:
    """Platt scaling, on validation images that are augmented as in training."""
    drawn = [(each["image"], each["labels"]) for each in validation.drawn(_MOST_BATCHES)]
    logits = logits_of(network, (image for image, _ in drawn))
    labels = dict(zip(network.heads, np.array([row for _, row in drawn]).T, strict=True))
    for row, (head, own) in enumerate(labels.items()):
        # A disease's grades share one sample, so that their probabilities can be compared.
        ill, known = labels[head.partition(".")[0]], own >= 0
        if len(set(own[known])) < 2:
            continue
        weights = np.where(ill == 1, 1 / np.mean(ill == 1), 1 / np.mean(ill == 0)) / 2
        fitted = LogisticRegression().fit(logits[head][known, 1:], own[known], weights[known])
        slope = max(float(fitted.coef_[0, 0]), _LEAST_SLOPE)
        network.slope[row] *= slope
        network.offset[row] = slope * network.offset[row] + float(fitted.intercept_[0])
