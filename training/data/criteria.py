"""DLIFS's three criteria, applied to the area that a simulated fault hides."""

import numpy as np

from app.imaging.views import Landmarks, Spot
from training.data.camera import Canvas
from training.recipes.schema import UNKNOWN

MACULA_RADIUS = 0.55
"""In disc-to-fovea distances. One disc diameter past the disc's margin is as far."""
DISC_RADIUS = 0.2


def verdict(amount: float, good_up_to: float, poor_from: float) -> float:
    """0, 1, or UNKNOWN for the borderline cases that graders would dispute."""
    return 0.0 if amount <= good_up_to else 1.0 if amount >= poor_from else UNKNOWN


def failed_criteria(hidden: Canvas, fundus: Canvas, landmarks: Landmarks) -> list[float]:
    """A verdict for each of `CRITERIA`. `hidden` is 1 where no vessel can be made out."""

    def share(centre: Spot, radius: float) -> float:
        rows, columns = np.ogrid[: hidden.shape[0], : hidden.shape[1]]
        reach = max(1, radius * landmarks.distance)
        inside = (columns - centre[0]) ** 2 + (rows - centre[1]) ** 2 <= reach**2
        return float(hidden[inside].mean()) if inside.any() else 1.0

    disc = max(share(landmarks.disc, MACULA_RADIUS), share(landmarks.disc, DISC_RADIUS))
    return [
        # Real images have lost a tenth or so to lids and lashes before any fault is added.
        verdict(float((hidden * fundus).sum() / (fundus.sum() + 1)), 0.17, 1 / 3),
        verdict(share(landmarks.fovea, MACULA_RADIUS), 0.25, 0.5),
        verdict(disc, 0.25, 0.6),
    ]
