"""Who sent, read, changed or exported what. No row is ever deleted."""

import datetime as dt
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum
from urllib.parse import parse_qsl

from sqlalchemy import Index, Text, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.records.columns import Serial, words
from app.records.erased import Erased
from app.records.tables import Base, VisitRow, now
from app.screening.identity import folded

ERASED = "(erased)"
"""In place of text that could tell of an erased patient."""
_ID_PARAMETERS = ("eye_id", "patient_id", "search")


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


def add_entry(session: Session, row: AuditRow) -> None:
    """For an entry outside its eye's transaction, which must not bring back an erased id."""
    if erased := Erased.at(session, row.site):
        if row.eye_id and erased.is_gone(row.eye_id):
            row.eye_id, row.what, row.image_id = erased.hash(row.eye_id), ERASED, None
        elif any(map(erased.is_gone, _ids_in_query(row.what))):
            row.what = _without_query(row.what)
    session.add(row)


def forget(
    session: Session, erased: Erased, eye_ids: Collection[str], gone: Collection[str]
) -> None:
    """Put these eyes' entries under keyed hashes, and take the `gone` ids out of all others."""
    of_site = AuditRow.site == erased.site
    # A request that was refused may have spelt the id in any way.
    refused = select(AuditRow.eye_id).where(of_site, AuditRow.action == Action.REFUSED).distinct()
    keys = set(map(folded, gone))
    misspelt = (name for name in session.scalars(refused) if name and folded(name) in keys)
    for name in {*eye_ids, *gone, *misspelt}:
        entries = update(AuditRow).where(of_site, AuditRow.eye_id == name)
        session.execute(entries.values(eye_id=erased.hash(name), what=ERASED, image_id=None))
    if not keys:
        return
    named = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, keys))})(?![^\W_])")
    queries = select(AuditRow.id, AuditRow.what).where(
        of_site, AuditRow.eye_id.is_(None), AuditRow.what.contains("?")
    )
    for entry, what in session.execute(queries).all():
        if any(named.search(folded(text)) for text in _ids_in_query(what)):
            session.execute(update(AuditRow).filter_by(id=entry).values(what=_without_query(what)))


def read_audit(
    session: Session,
    site: str,
    limit: int,
    before: int | None = None,
    eye_id: str | None = None,
    **equal: str | None,
) -> list[AuditEntry]:
    """Newest first. An erased eye's entries show its id only to one who gives it."""
    query = (
        select(*(getattr(AuditRow, name) for name in AuditEntry.__dataclass_fields__))
        .filter_by(site=site, **{name: value for name, value in equal.items() if value})
        .order_by(AuditRow.id.desc())
        .limit(limit)
    )
    if before is not None:
        query = query.where(AuditRow.id < before)
    if eye_id:
        erased = Erased.at(session, site)
        query = query.where(
            AuditRow.eye_id.in_([eye_id, erased.hash(eye_id) if erased else eye_id])
        )
    entries = [AuditEntry(*row) for row in session.execute(query)]
    return [replace(entry, eye_id=eye_id or entry.eye_id) for entry in entries]


def _ids_in_query(request: str) -> list[str]:
    return [text for name, text in parse_qsl(request.partition("?")[2]) if name in _ID_PARAMETERS]


def _without_query(request: str) -> str:
    return f"{request.partition('?')[0]}?{ERASED}"
