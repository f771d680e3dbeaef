"""Who sent, read, changed or exported what. No row is ever deleted."""

import datetime as dt
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Index, Text, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.records.columns import Serial, words
from app.records.tables import Base, VisitRow, now


class Action(StrEnum):
    SENT = "sent"
    READ = "read"
    CHANGED = "changed"
    EXPORTED = "exported"
    ERASED = "erased"
    REFUSED = "refused"


class AuditRow(Base):
    """It has no foreign keys, so that it outlives what it tells of."""

    __tablename__ = "audit"
    __table_args__ = (Index(None, "site", "id"), Index(None, "site", "eye_id", "id"))

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    at: Mapped[dt.datetime] = mapped_column(default=now)
    site: Mapped[str]
    who: Mapped[str]
    key_id: Mapped[int | None]
    action: Mapped[Action] = mapped_column(words(Action))
    what: Mapped[str] = mapped_column(Text)
    eye_id: Mapped[str | None]
    image_id: Mapped[str | None]
    status: Mapped[int | None]


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: dt.datetime
    who: str
    key_id: int | None
    action: Action
    what: str
    eye_id: str | None
    image_id: str | None
    status: int | None
    """Of an HTTP request."""


def note_changed(
    session: Session, who: str, visit: VisitRow, what: str, image_id: str | None = None
) -> None:
    """In the change's own transaction, so that no report changes without an entry for its eye."""
    row = AuditRow(site=visit.site, who=who, action=Action.CHANGED, image_id=image_id)
    row.eye_id, row.what = visit.eye.eye_id, f"{what} the visit of {visit.date}"
    session.add(row)


def read_audit(
    session: Session, site: str, limit: int, before: int | None = None, **equal: str | None
) -> list[AuditEntry]:
    """Newest first."""
    query = (
        select(*(getattr(AuditRow, name) for name in AuditEntry.__dataclass_fields__))
        .filter_by(site=site, **{name: value for name, value in equal.items() if value})
        .order_by(AuditRow.id.desc())
        .limit(limit)
    )
    if before is not None:
        query = query.where(AuditRow.id < before)
    return [AuditEntry(*row) for row in session.execute(query)]
