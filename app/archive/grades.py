"""Keeping a table's grades, once its files are on record."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from app.archive.importing import SENDER
from app.archive.listing import Listed, Refused
from app.exchange.labels import LabelledImage
from app.pipeline.submission import printable
from app.records.database import Database
from app.records.grades.history import add_imported_grade
from app.records.images.imports import imported_images
from app.screening.findings import EDEMA, GLAUCOMA, OTHER_ABNORMALITY, RETINOPATHY, Severity
from app.screening.grade import Grade
from app.screening.identity import MAX_ID_LENGTH
from app.screening.refusal import Refusal

USUAL_DISEASES = (RETINOPATHY, EDEMA, GLAUCOMA, OTHER_ABNORMALITY)
"""Read whatever the bundle looks for, so that no eye graded diseased is filed as healthy."""
_ANY_GRADE = (Severity.MILD, Severity.PROLIFERATIVE)
_T = TypeVar("_T")


def keep_grades(
    database: Database, site: str, files: Sequence[Listed], *, blind: bool
) -> Iterator[str | Refused]:
    """Says what became of each visit. A table's column `blind` overrules the operator's word."""
    digests = [file.digest(site) for file in files]
    filed = imported_images(database, digests)
    visits: dict[int, list[tuple[str, LabelledImage]]] = defaultdict(list)
    for file, digest in zip(files, digests, strict=True):
        if file.said and digest in filed:
            visit_id, image_id = filed[digest]
            visits[visit_id].append((image_id, file.said))
    for visit_id, images in visits.items():
        rows = [row for _, row in images]
        unseen = all(row.blind if row.cells.get("blind") else blind for row in rows)
        grader = printable(rows[0].cells.get("grader") or SENDER)[:MAX_ID_LENGTH]
        try:
            if grade := _grade(images):
                with database.writing() as session:
                    add_imported_grade(session, site, visit_id, grade, grader, blind=unseen)
            yield "ungraded" if grade is None else "graded blind" if unseen else "graded"
        except Refusal as refusal:
            message = f"Row {rows[0].row}: the image is on record, but not its grade. {refusal}"
            yield Refused.of(rows[0].image, Refusal(refusal.code, message))


def _grade(images: Sequence[tuple[str, LabelledImage]]) -> Grade | None:
    rows = [row for _, row in images]
    if any(row.in_either_eye for row in rows):
        raise Refusal(
            "grade_of_patient",
            "A disease is given once for both eyes. Give it a column for each, such as "
            "left_glaucoma and right_glaucoma.",
        )
    labels, ranges = _merged([r.labels for r in rows]), _merged([r.grades for r in rows])
    if not labels and not all(row.poor for row in rows):
        return None
    ranges = {name: ends for name, ends in ranges.items() if ends != _ANY_GRADE}
    return Grade(
        dict(labels),
        {image_id: not row.poor for image_id, row in images},
        grades={name: ends.at_least for name, ends in ranges.items()},
        at_most={name: ends.at_most for name, ends in ranges.items() if len(set(ends)) > 1},
    )


def _merged(rows: Sequence[Mapping[str, _T]]) -> dict[str, _T]:
    merged: dict[str, _T] = {}
    for name, value in (pair for row in rows for pair in row.items()):
        if merged.setdefault(name, value) != value:
            raise Refusal("grade_conflict", f"The rows of this eye and day differ in {name}.")
    return merged
