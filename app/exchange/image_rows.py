"""A user's table as a row for each image, under our names for its columns."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from app.exchange.coding import Coding, word
from app.exchange.sheets import Row, read_sheet, require_distinct
from app.screening.assessment import Side
from app.screening.identity import Identity, parse_id, parse_side
from app.screening.refusal import Refusal

NAMING_COLUMNS = ("image", "patient", "eye", "laterality", "date", "site")
"""They say which image a row is of. The others say what it shows."""
_SIDE_WORDS = {
    **dict.fromkeys(("l", "left", "os", "le", "lt", "oi", "links", "gauche"), Side.LEFT),
    **dict.fromkeys(("r", "right", "od", "re", "rt", "rechts", "droit"), Side.RIGHT),
}
_BOTH = ("both", "ou", "bilateral")
_SIDE = f"(?P<side>{'|'.join(_SIDE_WORDS)})(?:_eye)?"
_SIDED = [re.compile(f"{_SIDE}_(?P<name>.+)"), re.compile(f"(?P<name>.+?)_{_SIDE}")]
_PATIENT_ROW_ALIASES = {"id": "patient", **dict.fromkeys(("fundus", "photo", "eye"), "image")}
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


class _Column(NamedTuple):
    heading: str
    bare: str
    """The heading without its side."""
    name: str
    side: Side | None = None


@dataclass(frozen=True)
class ImageRows:
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    """A row a patient has become one for each eye, under the same number."""
    shared: frozenset[str]
    """In a table with a row a patient, the columns that do not tell the eyes apart."""
    renamed: dict[str, str]
    """Each of the table's own headings, and what we call it."""
    mapped: frozenset[str]
    """The columns that hold a value which `--map` explains."""


def open_table(path: Path, coding: Coding) -> ImageRows:
    try:
        sheet = read_sheet(path, "image", lambda headings: _has_images(_columns(headings, coding)))
    except Refusal as refusal:
        if refusal.code != "missing_column":
            raise
        raise Refusal(refusal.code, f"{refusal} Name yours with --column YOURS=image.") from None
    columns = _columns(sheet.columns, coding)
    sided = {column.name for column in columns if column.side}
    columns = [column for column in columns if column.side or column.name not in sided]
    require_distinct(path, (f"{column.side or ''} {column.name}".strip() for column in columns))
    rows = [each for row in sheet.rows for each in _by_eye(row, columns, bool(sided))]
    if not rows:
        raise Refusal("empty_table", f"{path.name} has no rows under its header.")
    mapped = frozenset(
        name
        for name, own in coding.values.items()
        if any(name in row.cells and word(row.cells[name]) in own for row in rows)
    )
    for row in rows:
        for name in coding.values.keys() & NAMING_COLUMNS & row.cells.keys():
            row.cells[name] = coding.translate(name, row.cells[name])
    names = tuple(rows[0].cells)
    shared = frozenset(names) - sided if sided else frozenset()
    renamed = {own: column.name for column in columns for own in (column.heading, column.bare)}
    return ImageRows(names, tuple(rows), shared, renamed, mapped)


def require_effect(coding: Coding, tables: Sequence[ImageRows], read: Collection[str]) -> None:
    """A `--column` or `--map` that changes nothing is a slip, which would misread the table."""
    renamed = {old: new for table in tables for old, new in table.renamed.items()}
    faults = []
    for old, new in coding.columns.items():
        if old not in renamed:
            faults.append(f"--column {old}={new}: the table has only {', '.join(renamed)}.")
        elif renamed[old] not in read and Coding().rename(old) not in read:
            faults.append(f"--column {old}={new}: this command reads only {', '.join(read)}.")
    for name in coding.values:
        if name not in read or not any(name in table.columns for table in tables):
            faults.append(f"--map {name}: no such column is read. Rename yours with --column.")
        elif not any(name in table.mapped for table in tables):
            faults.append(f"--map {name}: the column holds none of those values.")
    if faults:
        raise Refusal("no_effect", "\n  ".join(["These options would have no effect:", *faults]))


def row_identity(cells: dict[str, str]) -> Identity:
    patient, eye = (parse_id(name, cells.get(name, "")) for name in ("patient", "eye"))
    if any(_ROUNDED_ID.fullmatch(text or "") for text in (patient, eye)):
        raise Refusal("invalid_id", "a spreadsheet has rounded its id. Format the column as text")
    stated = cells.get("laterality", "")
    side, named = _in_words(stated) or parse_side(stated), _in_words(eye or "")
    if named and not patient:
        raise Refusal(
            "missing_patient",
            f"eye is the side {eye!r}, which needs a patient. Which column is the patient? "
            "Name it with --column YOURS=patient",
        )
    if named and side and named != side:
        raise Refusal("identity_conflict", "eye and laterality name different sides")
    identity = Identity(None if named else eye, patient, named or side)
    if patient and identity.laterality:
        return replace(identity, eye_id=identity.resolve())
    return identity


def _in_words(text: str) -> Side | None:
    """`Right eye`, `O.D.` and `RE` are all the right side."""
    words = set(re.findall(r"\w+", text.casefold().replace(".", ""))) - {"eye", "eyes"}
    if words and words <= set(_BOTH):
        raise Refusal("invalid_laterality", f"{text!r} names no single eye")
    sides = {_SIDE_WORDS.get(each) for each in words}
    return sides.pop() if len(sides) == 1 else None


def _columns(headings: Sequence[str], coding: Coding) -> list[_Column]:
    """A table has a row a patient if it has a column of images for each eye."""
    columns = [_sided(heading, coding) for heading in headings]
    names = {column.name for column in columns}
    guesses = {old: new for old, new in _PATIENT_ROW_ALIASES.items() if new not in names}
    columns = [column._replace(name=guesses.get(column.name, column.name)) for column in columns]
    if {column.side for column in columns if column.name == "image"} == set(Side):
        return columns
    return [_Column(heading, heading, coding.rename(heading)) for heading in headings]


def _sided(heading: str, coding: Coding) -> _Column:
    """`--column` may rename one eye's column, or both by the name that they share."""
    own = coding.columns.get(heading)
    for text in filter(None, [own, heading]):
        for found in filter(None, (pattern.fullmatch(text) for pattern in _SIDED)):
            name = own if own and text != own else coding.rename(found["name"])
            return _Column(heading, found["name"], name, _SIDE_WORDS[found["side"]])
    return _Column(heading, heading, coding.rename(heading))


def _has_images(columns: Sequence[_Column]) -> bool:
    return any(column.name == "image" for column in columns)


def _by_eye(row: Row, columns: Sequence[_Column], two_eyes: bool) -> Iterator[Row]:
    blank = dict.fromkeys((column.name for column in columns), "")
    for side in Side if two_eyes else [None]:
        cells = blank | {c.name: row.cells[c.heading] for c in columns if c.side in (None, side)}
        if side is None:
            yield Row(row.number, cells)
        elif cells["image"]:
            yield Row(row.number, cells | {"eye": side.value, "laterality": side.value})
