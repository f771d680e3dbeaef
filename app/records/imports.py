"""Which files of an archive are on record, so that an import can resume."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import ForeignKey, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Mapped, mapped_column

from app.records.database import Database
from app.records.tables import Base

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
