"""Turning a detector's scores into probabilities and thresholds."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression


def platt_scaling(labels: ArrayLike, logits: ArrayLike) -> tuple[float, float]:
    """The slope and offset that make logits honest, for a sample that is half positive."""
    fitted = LogisticRegression(class_weight="balanced").fit(np.reshape(logits, (-1, 1)), labels)
    return float(fitted.coef_[0, 0]), float(fitted.intercept_[0])
