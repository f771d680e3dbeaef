"""A label or prediction table: a row for each image."""

import datetime
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from app.exchange.coding import BLIND, LABELS, POOR, SPLITS, Coding, Split
from app.exchange.image_paths import ImageFolder, portable
from app.exchange.sheets import Row, Sheet, read_sheet, row_faults
from app.screening.assessment import Side
from app.screening.dates import day_of, parse_moment
from app.screening.findings import Label
from app.screening.identity import Identity, parse_id, parse_side
from app.screening.refusal import Refusal

VisitKey: TypeAlias = tuple[str, datetime.date | None]
_Fault: TypeAlias = tuple[int, str]
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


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


def read_labels(
    path: Path,
    diseases: Collection[str],
    coding: Coding | None = None,
    folder: Path | None = None,
    *,
    need_files: bool = True,
) -> LabelTable:
    """Refuses with every faulty row. Images lie in `folder`, or else beside the table."""
    table, faults = _read(path, diseases, coding or Coding(), folder, need_files)
    if faults := faults + list(_contradictions(table.images)):
        raise row_faults(path, faults)
    return table


def read_predictions(
    path: Path, diseases: Collection[str], coding: Coding | None = None
) -> LabelTable:
    """As `read_labels`, but the files need not exist, and an eye's images may disagree."""
    table, faults = _read(path, diseases, coding or Coding(), None, need_files=False)
    if faults:
        raise row_faults(path, faults)
    return table


def open_table(path: Path, coding: Coding) -> Sheet:
    try:
        sheet = read_sheet(path, "image", coding.aliases)
    except Refusal as refusal:
        if refusal.code != "missing_column":
            raise
        raise Refusal(refusal.code, f"{refusal} Name yours with --column YOURS=image.") from None
    if not sheet.rows:
        raise Refusal("empty_table", f"{path.name} has no rows under its header.")
    return sheet


def _read(
    path: Path, diseases: Collection[str], coding: Coding, folder: Path | None, need_files: bool
) -> tuple[LabelTable, list[_Fault]]:
    sheet, files = open_table(path, coding), ImageFolder(folder or path.parent)
    present = tuple(name for name in diseases if name in sheet.columns)
    images, faults = [], []
    for row in sheet.rows:
        try:
            image = _image(row, present, coding, files.folder)
        except Refusal as refusal:
            faults.append((row.number, refusal.message))
            continue
        found = files.find(image.image) if need_files else image.path
        if found is None:
            faults.append((row.number, f"there is no image {image.image!r} in {files.folder}"))
        images.append(replace(image, path=found or image.path))
    return LabelTable(path, sheet.columns, present, tuple(images)), faults


def _image(row: Row, diseases: Sequence[str], coding: Coding, folder: Path) -> LabelledImage:
    cells = row.cells
    if not cells["image"]:
        raise Refusal("missing_image", "it names no image")
    image, moment = portable(cells["image"]), parse_moment("date", cells.get("date", ""))
    return LabelledImage(
        row=row.number,
        image=image,
        path=folder / image,
        identity=row_identity(cells),
        date=moment and day_of(moment),
        split=coding.read("split", cells.get("split", ""), SPLITS),
        poor=coding.read("quality", cells.get("quality", ""), POOR),
        labels={d: label for d in diseases if (label := coding.read(d, cells[d], LABELS))},
        probabilities={
            d: _probability(text) for d in diseases if (text := cells.get(f"{d}_probability"))
        },
        blind=coding.read("blind", cells.get("blind", "yes"), BLIND),
    )


def row_identity(cells: dict[str, str]) -> Identity:
    patient, eye = (parse_id(name, cells.get(name, "")) for name in ("patient", "eye"))
    if any(_ROUNDED_ID.fullmatch(text or "") for text in (patient, eye)):
        raise Refusal("invalid_id", "a spreadsheet has rounded its id. Format the column as text")
    side, named = parse_side(cells.get("laterality", "")), _as_side(eye)
    if named and not patient:
        raise Refusal("missing_patient", f"eye is the side {eye!r}, which needs a patient")
    if named and side and named != side:
        raise Refusal("identity_conflict", "eye and laterality name different sides")
    identity = Identity(None if named else eye, patient, named or side)
    if patient and identity.laterality:
        return replace(identity, eye_id=identity.resolve())
    return identity


def _as_side(eye: str | None) -> Side | None:
    with suppress(Refusal):
        return parse_side(eye or "")
    return None


def _probability(text: str) -> float:
    with suppress(ValueError):
        value = float(text.replace(",", ".").removesuffix("%")) / (100 if "%" in text else 1)
        if 0 <= value <= 1:
            return value
    raise Refusal("invalid_probability", f"{text!r} is no probability between 0 and 1")


def _contradictions(images: Sequence[LabelledImage]) -> Iterator[_Fault]:
    first: dict[tuple[object, str], tuple[int, str]] = {}
    for image in images:
        identity = image.identity
        claims = [
            (image.eye, "patient", identity.patient_id),
            (image.eye, "side", identity.laterality),
            *((image.visit, disease, label) for disease, label in image.labels.items()),
        ]
        for subject, name, value in claims:
            if value is not None:
                row, earlier = first.setdefault((subject, name), (image.row, value))
                if earlier != value:
                    yield image.row, f"its {name} conflicts with row {row}, of the same eye"
