"""Which files of an archive are on record, so that an import can resume."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import ForeignKey, exists, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Mapped, mapped_column

from app.records.clinical_tables import CorrectionRow
from app.records.database import Database
from app.records.tables import Base, ImageRow

_AT_ONCE = 500


class ImportRow(Base):
    __tablename__ = "imports"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of the file's path, size and time, and of the eye that it was said to show."""
    image_id: Mapped[str] = mapped_column(ForeignKey("images.id", ondelete="CASCADE"), index=True)


def imported(database: Database, digests: Sequence[str]) -> set[str]:
    found: set[str] = set()
    with database.reading() as session:
        for start in range(0, len(digests), _AT_ONCE):
            among = ImportRow.digest.in_(digests[start : start + _AT_ONCE])
            found.update(session.scalars(select(ImportRow.digest).where(among)))
    return found


def note_import(database: Database, digest: str, image_id: str) -> None:
    # A table can list a file twice, and two imports can overlap.
    with suppress(IntegrityError), database.writing() as session:
        session.add(ImportRow(digest=digest, image_id=image_id))


def imported_images(database: Database, digests: Sequence[str]) -> dict[str, tuple[int, str]]:
    """By digest: the visit's and the image's id, of each file that is where its import put it."""
    corrected = exists().where(CorrectionRow.image_id == ImageRow.id)
    filed = (
        select(ImportRow.digest, ImageRow.visit_id, ImageRow.id).join(ImageRow).where(~corrected)
    )
    found: dict[str, tuple[int, str]] = {}
    with database.reading() as session:
        for start in range(0, len(digests), _AT_ONCE):
            among = ImportRow.digest.in_(digests[start : start + _AT_ONCE])
            found |= {row[0]: (row[1], row[2]) for row in session.execute(filed.where(among))}
    return found
