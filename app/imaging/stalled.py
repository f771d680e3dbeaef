"""A copy that stalled: the file has its full length, but its tail is still zeros.

A black margin is zeros too. What gives the copy away is how the picture ends: a retina's field
narrows towards its edge, and a padded crop ends with a whole row and has a like margin opposite.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.screening.refusal import Refusal

_LIT = 4
"""An 8-bit sample above this is more than noise in the dark."""
_BAND = 0.05
"""The share of its height that a picture may give to a black band. An Optos's takes 3%."""
_LONGEST_NATURAL_RUN = 4096
"""Of zeros at the end of compressed data, where black costs next to nothing."""


def require_finished(planes: NDArray[Any], bits: int = 8) -> None:
    """Refuse uncompressed samples that break off. They are by plane and row, as in the file."""
    # An Optos's blue plane may be all zeros.
    for rows in planes[::-1]:
        last = next((n for n in reversed(range(len(rows))) if rows[n].any()), None)
        if last is not None:
            if _breaks_off(rows, last, _LIT << max(0, bits - 8)):
                raise Refusal(
                    "truncated_image",
                    "The picture breaks off, and the rest of the file is zeros, as in a copy that "
                    "has not finished. Copy it again. If the black band belongs there, send a PNG.",
                )
            return


def require_finished_stream(compressed: memoryview) -> None:
    """For the decoders that make pixels of zeros, and say nothing."""
    if compressed[-_LONGEST_NATURAL_RUN:] == bytes(_LONGEST_NATURAL_RUN):
        raise ValueError("the compressed data ends in zeros")


def _breaks_off(rows: NDArray[Any], last: int, dark: int) -> bool:
    def lit(row: NDArray[Any]) -> int:
        return int(np.count_nonzero(row > dark))

    height, width = rows.shape
    margin, step, band = height - 1 - last, max(8, height // 50), round(_BAND * height)
    if not margin or last <= step:
        return False
    column = int(np.flatnonzero(rows[last])[-1]) + 1
    written, above_the_rest = rows[last, :column], rows[last - 1, column:]
    edge = lit(written) + lit(above_the_rest)
    if edge < max(0.05 * width, 0.6 * lit(rows[last - step])):
        return False
    if lit(written[-4:]) and lit(above_the_rest) > max(16, 0.02 * width):
        return True
    if margin <= band or (not rows[: margin - 1].any() and rows[: margin + 2].any()):
        return False
    opposite = np.array([lit(row) for row in rows[margin - band : margin + band + 2]])
    return not (opposite[2:] - opposite[:-2] >= edge / 2).any()
