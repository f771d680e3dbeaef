"""A label or prediction table: a row for each image."""

import datetime
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from app.exchange.coding import (
    BLIND,
    GRADES,
    LABELS,
    POOR,
    SPLITS,
    UNGRADABLE,
    Coding,
    GradeRange,
    Split,
    word,
)
from app.exchange.image_paths import ImageFolder, portable
from app.exchange.image_rows import (
    NAMING_COLUMNS,
    ImageRows,
    open_table,
    require_effect,
    row_identity,
)
from app.exchange.sheets import Row, row_faults
from app.screening.dates import day_of, parse_moment
from app.screening.findings import EDEMA, RETINOPATHY, Label, Severity
from app.screening.identity import Identity
from app.screening.refusal import Refusal

VisitKey: TypeAlias = tuple[str, datetime.date | None]
_Fault: TypeAlias = tuple[int, str]
GENERAL_COLUMNS = (*NAMING_COLUMNS, "split", "quality", "blind")
_ENGLISH_GRADE = re.compile(r"(r[0-3][as]?)[ ,/]*(m[01])(?:[ ,/]*p[01]?)?")
"""Retinopathy and maculopathy in one cell, as the English programme writes them: `R1M0`."""


@dataclass(frozen=True)
class LabelledImage:
    row: int
    image: str
    """As the table names it, with forward slashes."""
    path: Path
    identity: Identity
    date: datetime.date | None
    split: Split | None
    poor: bool | None
    labels: dict[str, Label]
    """By disease, where known."""
    probabilities: dict[str, float]
    blind: bool = True
    """The grader had not seen the machine's answer."""
    grades: dict[str, GradeRange] = field(default_factory=dict)
    """By disease, where known. Each has a label too."""
    site: str | None = None
    cells: dict[str, str] = field(default_factory=dict)
    """The whole row, by column."""
    in_either_eye: bool = False
    """The row finds a disease in the patient, and does not say in which eye."""

    @property
    def eye(self) -> str:
        """An image of no known eye is an eye of its own."""
        return self.identity.eye_id or f"\0{self.image}"

    @property
    def person(self) -> str:
        """The patient, or as much as is known."""
        return self.identity.patient_id or f"\0{self.eye}"

    @property
    def visit(self) -> VisitKey:
        return self.eye, self.date


@dataclass(frozen=True)
class LabelTable:
    path: Path
    columns: tuple[str, ...]
    diseases: tuple[str, ...]
    """Those asked for that have a column."""
    images: tuple[LabelledImage, ...]
    notes: tuple[str, ...] = ()
    """What the table says that could not be used."""


def read_labels(
    path: Path,
    diseases: Collection[str],
    coding: Coding | None = None,
    folder: Path | None = None,
    *,
    need_files: bool = True,
    extra: Collection[str] = (),
    beside: Sequence[ImageRows] = (),
) -> LabelTable:
    """Refuses with every faulty row. Images lie in `folder`, or else beside the table.

    `coding` must bear on this table or one `beside` it. The caller also reads the `extra` columns.
    """
    coding = coding or Coding()
    sheet = open_table(path, coding)
    own = [f"{name}{end}" for name in diseases for end in ("", "_grade", "_probability")]
    require_effect(coding, [sheet, *beside], [*GENERAL_COLUMNS, *own, *extra])
    table, faults = _read(path, sheet, diseases, coding, folder, need_files)
    if faults := faults + list(_contradictions(table.images)):
        raise row_faults(path, faults)
    return table


def read_predictions(
    path: Path, diseases: Collection[str], coding: Coding | None = None
) -> LabelTable:
    """As `read_labels`, but the files need not exist, and an eye's images may disagree."""
    coding = coding or Coding()
    return read_rows(path, open_table(path, coding), diseases, coding)


def read_rows(
    path: Path, sheet: ImageRows, diseases: Collection[str], coding: Coding
) -> LabelTable:
    """What some rows of an open table say, for a caller that finds their files itself."""
    table, faults = _read(path, sheet, diseases, coding, None, need_files=False)
    if faults:
        raise row_faults(path, faults)
    return table


def _read(
    path: Path,
    sheet: ImageRows,
    diseases: Collection[str],
    coding: Coding,
    folder: Path | None,
    need_files: bool,
) -> tuple[LabelTable, list[_Fault]]:
    files = ImageFolder(folder or path.parent, sheet.rows)
    images, faults = [], []
    either_eye = {d for d in diseases if sheet.shared & {d, f"{d}_grade"}}
    for row in sheet.rows:
        try:
            image = _for_one_eye(labelled_image(row, diseases, coding, files.folder), either_eye)
        except Refusal as refusal:
            faults.append((row.number, refusal.message))
            continue
        found = files.find(image.image) if need_files else image.path
        if found is None:
            faults.append((row.number, f"there is no image {image.image!r} in {files.folder}"))
        images.append(replace(image, path=found or image.path))
    known = {*sheet.columns, *(name for image in images for name in image.labels)}
    present = tuple(name for name in diseases if known & {name, f"{name}_grade"})
    notes = tuple(
        f"{name} is given once for both eyes, so a positive says nothing of either, and counts as "
        f"unknown. Give left_{name} and right_{name}."
        for name in sorted(either_eye)
    )
    return LabelTable(path, sheet.columns, present, tuple(images), notes), faults


def labelled_image(
    row: Row, diseases: Collection[str], coding: Coding, folder: Path
) -> LabelledImage:
    cells = row.cells
    if not cells["image"]:
        raise Refusal("missing_image", "it names no image")
    image, moment = portable(cells["image"]), parse_moment("date", cells.get("date", ""))
    labels, grades = _findings(cells, diseases, coding)
    said = {name: coding.translate(name, text) for name, text in cells.items()}
    graded = {word(said.get(f"{name}{end}", "")) for name in diseases for end in ("", "_grade")}
    # What was absent elsewhere clears no eye that could not be graded for one disease.
    ungradable = graded & set(UNGRADABLE) and set(labels.values()) <= {Label.ABSENT}
    poor = coding.read("quality", cells.get("quality", ""), POOR)
    return LabelledImage(
        row=row.number,
        image=image,
        path=folder / image,
        identity=row_identity(cells),
        date=moment and day_of(moment),
        split=coding.read("split", cells.get("split", ""), SPLITS),
        poor=True if poor is None and ungradable else poor,
        labels=labels,
        probabilities={
            d: _probability(text) for d in diseases if (text := said.get(f"{d}_probability"))
        },
        blind=coding.read("blind", cells.get("blind", "yes"), BLIND),
        grades=grades,
        site=cells.get("site") or None,
        cells=said,
    )


def _findings(
    cells: dict[str, str], diseases: Collection[str], coding: Coding
) -> tuple[dict[str, Label], dict[str, GradeRange]]:
    labels, grades, implied = {}, {}, []
    for name in diseases:
        own, text = cells.get(name, ""), cells.get(column := f"{name}_grade", "")
        if name == RETINOPATHY and re.match(r"r\d", word(coding.translate(name, own))):
            own, text, column = "", own, name
        if both := _ENGLISH_GRADE.fullmatch(word(text)):
            text = both[1]
            implied.append((EDEMA, LABELS[both[2]]))
        if label := coding.read(name, own, LABELS):
            labels[name] = label
        if grade := coding.read(column, text, GRADES):
            grades[name] = grade
            implied.append(
                (name, Label.ABSENT if grade.at_most is Severity.NONE else Label.PRESENT)
            )
    for name, label in implied:
        stated = labels.setdefault(name, label) if label and name in diseases else label
        if (stated is Label.ABSENT) != (label is Label.ABSENT):
            raise Refusal("grade_conflict", f"its grade contradicts its {name}")
    return labels, grades


def _for_one_eye(image: LabelledImage, either_eye: Collection[str]) -> LabelledImage:
    """A patient's `absent` holds for both eyes. Anything else may be the other eye's."""
    labels = {n: v for n, v in image.labels.items() if n not in either_eye or v is Label.ABSENT}
    grades = {name: grade for name, grade in image.grades.items() if name in labels}
    return replace(image, labels=labels, grades=grades, in_either_eye=labels != image.labels)


def _probability(text: str) -> float:
    with suppress(ValueError):
        value = float(text.replace(",", ".").removesuffix("%")) / (100 if "%" in text else 1)
        if 0 <= value <= 1:
            return value
    raise Refusal("invalid_probability", f"{text!r} is no probability between 0 and 1")


def _contradictions(images: Sequence[LabelledImage]) -> Iterator[_Fault]:
    first: dict[tuple[object, str], tuple[int, object]] = {}
    for image in images:
        identity = image.identity
        claims = [
            (image.eye, "patient", identity.patient_id),
            (image.eye, "side", identity.laterality),
            *((image.visit, disease, label) for disease, label in image.labels.items()),
            *((image.visit, f"{name}_grade", grade) for name, grade in image.grades.items()),
        ]
        for subject, name, value in claims:
            if value is not None:
                row, earlier = first.setdefault((subject, name), (image.row, value))
                if earlier != value:
                    yield image.row, f"its {name} conflicts with row {row}, of the same eye"
