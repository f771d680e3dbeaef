"""The files of an archive, and what their names or a table say of each."""

import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from app.exchange.coding import Coding
from app.exchange.image_paths import ImageFolder, portable
from app.exchange.image_rows import open_table, require_effect, row_identity
from app.exchange.labels import LabelledImage, read_rows
from app.exchange.sheets import Row
from app.imaging.decode import HEAD_BYTES, is_dicom, is_image
from app.pipeline.files import file_upload, refusing_unreadable
from app.pipeline.folders import list_files
from app.pipeline.submission import printable
from app.screening.dates import Moment, parse_moment
from app.screening.dating import Clue, clue
from app.screening.identity import Identity, folded, id_as_typed, parse_side
from app.screening.refusal import Refusal
from app.watch.names import NamePattern


@dataclass(frozen=True, slots=True)
class Listed:
    path: Path
    version: tuple[int, int]
    """The file's size, and when it was last written."""
    identity: Identity
    stated: Moment | None
    named: Clue
    by_name: bool
    """A name gives way to what the file says of itself. A table's word stands, as a station's."""
    said: LabelledImage | None = None
    """Its row, in a table that has grades."""

    def digest(self, site: str) -> str:
        moment = str(self.stated or self.named)
        claim = site, str(self.path), self.version, astuple(self.identity), moment
        return hashlib.sha256(json.dumps(claim, default=str).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Refused:
    file: str
    code: str
    message: str

    @classmethod
    def of(cls, file: object, refusal: Refusal) -> "Refused":
        return cls(printable(str(file)), refusal.code, refusal.message)


def list_folder(folder: Path, pattern: NamePattern) -> Iterator[Listed | Refused]:
    folder = folder.resolve()
    for path in list_files([folder], closed_folders=True):
        try:
            if path.is_dir():
                raise Refusal("closed_folder", "A link, or not readable. Import it by itself.")
            if path.name.upper() != "DICOMDIR":
                yield _named(path, pattern)
        except Refusal as refusal:
            yield Refused.of(path, refusal)


def list_table(
    table: Path,
    coding: Coding,
    images: Path | None = None,
    diseases: Collection[str] = (),
    other_sites: Collection[str] = (),
) -> Iterator[Listed | Refused]:
    """Its paths start in `images`, or else beside it. A grade that is unknown refuses it all."""
    sheet = open_table(table, coding)
    graded = [f"{name}{end}" for name in diseases for end in ("", "_grade")]
    read = ["image", "patient", "eye", "laterality", "date", *graded, "quality", "blind", "grader"]
    require_effect(coding, [sheet], [*read, "site"])
    folder, listed = ImageFolder((images or table.resolve().parent).resolve(), sheet.rows), []
    elsewhere = {folded(site): site for site in other_sites}
    for row in sheet.rows:
        image = row.cells["image"]
        try:
            if site := elsewhere.get(folded(row.cells.get("site", ""))):
                raise Refusal("other_site", f"It is of another site. Import it with --site {site}.")
            identity, moment = row_identity(row.cells), row.cells.get("date", "")
            if not (path := image and folder.find(portable(image))):
                raise Refusal("missing_file", f"There is no such file in {folder.folder}.")
            file = Listed(path, version(path), identity, parse_moment("date", moment), None, False)
            listed.append(
                (file, Row(row.number, {n: row.cells[n] for n in read if n in row.cells}))
            )
        except Refusal as refusal:
            yield Refused.of(image, Refusal(refusal.code, f"Row {row.number}: {refusal}"))
    if set(graded).isdisjoint(sheet.columns):
        yield from (file for file, _ in listed)
        return
    said = read_rows(table, replace(sheet, rows=tuple(row for _, row in listed)), diseases, coding)
    for (file, _), each in zip(listed, said.images, strict=True):
        yield replace(file, said=each)


def version(path: Path) -> tuple[int, int]:
    with refusing_unreadable():
        status = path.stat()
    return status.st_size, status.st_mtime_ns


def _named(path: Path, pattern: NamePattern) -> Listed:
    try:
        named = pattern.read(path)
        ids = id_as_typed("eye", named.eye_id or ""), id_as_typed("patient", named.patient_id or "")
        identity, moment = Identity(*ids, parse_side(named.laterality or "")), clue(named.moment)
    except Refusal:
        with file_upload(path).open() as file:
            head = file.read(HEAD_BYTES)
        # A DICOM file needs no name, and what is no image at all has a better reason coming.
        if is_image(head) and not is_dicom(head):
            raise
        identity, moment = Identity(), None
    return Listed(path, version(path), identity, None, moment, True)
