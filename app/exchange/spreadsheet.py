"""CSV that a spreadsheet shows as written."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from app.screening.findings import RETINOPATHY
from app.screening.image import ImageReport

BOM = "\ufeff"
"""Without it, Excel takes UTF-8 for the local code page."""
# Where the decimal mark is a comma, a spreadsheet also starts a cell after each semicolon.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[ "]*[=+\-@])""")


def write_row(stream: TextIO, cells: Iterable[object]) -> None:
    csv.writer(stream).writerow(map(as_text, cells))


def as_text(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return _FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell


def image_header(diseases: Sequence[str]) -> list[str]:
    return [
        *("image", "status", "camera", "laterality", "quality", "poor_probability", "causes"),
        *(column for name in diseases for column in (name, f"{name}_probability")),
        *("advice", "error", "duplicate", "image_id", "model"),
        *(f"{RETINOPATHY}_grade", "urgency"),
    ]


def image_row(image: ImageReport, diseases: Sequence[str]) -> list[object]:
    """A disease with no finding is blank, never `absent`."""
    quality, cells = image.quality, list[object]([image.file, image.status, image.camera])
    cells.append(image.anatomy and image.anatomy.laterality)
    if quality:
        verdict = "good" if quality.gradable else "poor"
        cells += [verdict, f"{quality.poor_probability:.6f}", " ".join(quality.causes)]
    else:
        cells += [None] * 3
    for name in diseases:
        finding = (image.findings or {}).get(name)
        cells += [finding.label, f"{finding.probability:.6f}"] if finding else [None] * 2
    cells += [quality and quality.advice, image.error and image.error.message]
    cells += [str(image.duplicate).lower(), image.image_id, image.model]
    retinopathy = (image.findings or {}).get(RETINOPATHY)
    return [*cells, retinopathy and retinopathy.grade, image.urgency]
