"""Pictures that their colour alone rules out."""

import numpy as np

from app.imaging.views import Pixels
from app.screening.refusal import Refusal

NOT_A_RETINA = "not_a_retina"


def require_colour(pixels: Pixels) -> None:
    """Refuse blank frames and grey images, which no colour retinal camera makes."""
    channels = pixels[::4, ::4].reshape(-1, 3).T.astype(np.int16)
    brightest = channels.max(axis=0)
    # Black margins say nothing, and neither does a white-out.
    lit = channels[:, (brightest > 0)]
    if lit.size == 0 or lit.std(axis=1).max() < 0.5:
        raise Refusal(NOT_A_RETINA, "The image is blank. Check the export, and send it again.")
    exposed = channels[:, (brightest > 24) & (channels.min(axis=0) < 250)]
    # A share of coloured pixels is let through: angiograms may carry a coloured crosshair.
    if exposed.size and np.mean(np.ptp(exposed, axis=0) <= 6) > 0.85:
        raise Refusal(
            NOT_A_RETINA,
            "The image is grey, like an angiogram or an autofluorescence scan. "
            "Only colour photographs of the retina can be screened.",
        )
