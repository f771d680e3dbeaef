"""Pictures that their colour alone rules out."""

import numpy as np

from app.imaging.views import Pixels
from app.screening.refusal import Refusal

NOT_A_RETINA = "not_a_retina"


def require_colour(pixels: Pixels) -> bool:
    """Refuse what no colour retinal camera makes: blank frames, grey images and false colour.

    False where the colour is only doubtful. A veil of scattered light is bluish too.
    """
    channels = pixels[::4, ::4].reshape(-1, 3).T.astype(np.int16, order="C")
    brightest = channels.max(axis=0)
    # Black margins say nothing, and neither does a white-out.
    lit = channels.compress(brightest > 0, axis=1)
    if lit.size == 0 or lit.std(axis=1).max() < 0.5:
        raise Refusal(NOT_A_RETINA, "The image is blank. Check the export, and send it again.")
    exposed = channels.compress((brightest > 24) & (channels.min(axis=0) < 250), axis=1)
    if exposed.size < 0.02 * channels.size:
        return True
    # A share of coloured pixels is let through: angiograms may carry a coloured crosshair.
    if np.mean(np.ptp(exposed, axis=0) <= 3) > 0.85:
        raise Refusal(
            NOT_A_RETINA,
            "The image is grey, like an angiogram or an autofluorescence scan. "
            "Only colour photographs of the retina can be screened.",
        )
    red, _, blue = means = exposed.mean(axis=1)
    # Of 9,000 real photographs, the reddest had 5.5% as much green, and none was this blue.
    if np.median(means) < 0.035 * means.max() or blue > 1.1 * red + 12:
        raise Refusal(
            NOT_A_RETINA,
            "The image is false colour: it has one channel alone, or red and blue swapped. "
            "Send the camera's own colour export.",
        )
    return bool(blue <= red)
