"""A network's map, placed on the full-size image."""

import numpy as np
from numpy.typing import NDArray

from app.imaging.picture import Picture
from app.imaging.views import Box
from app.screening.assessment import Heatmap


def heatmap(probabilities: NDArray[np.float32], box: Box, picture: Picture) -> Heatmap:
    left, top, right, bottom = (round(edge * picture.reduction) for edge in box)
    rows, columns = probabilities.shape
    cells = np.rint(probabilities * 255).astype(np.uint8).tobytes()
    return Heatmap((left, top, right, bottom), rows, columns, cells)
