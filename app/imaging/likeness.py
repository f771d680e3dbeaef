"""Whether two encodings show one exposure."""

import numpy as np
from PIL import Image

from app.imaging.picture import Picture

_SIDE = 256
_TOLERANCE = 2.0
"""The mean difference in any channel, of 255. Decoders and good compression differ by less."""


def look_alike(one: Picture, other: Picture) -> bool:
    if one.size != other.size:
        return False
    size = tuple(max(1, min(_SIDE, side // 4)) for side in one.size)
    first, second = (
        np.asarray(picture.pixels.resize((size[0], size[1]), Image.Resampling.BOX), np.float32)
        for picture in (one, other)
    )
    return bool(np.abs(first - second).mean(axis=(0, 1)).max() <= _TOLERANCE)
