"""What a PACS or a record system is owed, and the DICOM studies that images came from."""

import datetime as dt
from enum import StrEnum

from sqlalchemy import (
    ColumnElement,
    ForeignKey,
    Index,
    LargeBinary,
    Text,
    UniqueConstraint,
    and_,
    bindparam,
    select,
    update,
)
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.records.columns import NEVER_REUSING_IDS, Frozen, Serial, words
from app.records.tables import Base, EyeRow, ImageRow, VisitRow, now
from app.screening.findings import Urgency
from app.screening.header import Header
from app.screening.identity import Patient
from app.settings import Settings

MAX_UID_LENGTH = 64


class Destination(StrEnum):
    PACS = "pacs"
    FHIR = "fhir"
    HL7 = "hl7"


class SourceRow(Base):
    """A study that holds the picture. The same picture can come from several."""

    __tablename__ = "sources"

    image_id: Mapped[str] = mapped_column(
        ForeignKey("images.id", ondelete="CASCADE"), primary_key=True
    )
    study_uid: Mapped[str] = mapped_column(primary_key=True)
    header: Mapped[Header] = mapped_column(Frozen(Header))


class OutboxRow(Base):
    """A series of documents.

    A study in the PACS gets one about each visit. A record system gets one about each patient's
    day, and its row hangs on any one of that day's visits.
    """

    __tablename__ = "outbox"
    __table_args__ = (
        UniqueConstraint("visit_id", "study_uid"),
        Index(None, "site", "destination", "changed_at"),
        Index(None, "site", "destination", "held"),
        NEVER_REUSING_IDS,
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    site: Mapped[str]
    visit_id: Mapped[int] = mapped_column(ForeignKey("visits.id", ondelete="CASCADE"))
    destination: Mapped[Destination] = mapped_column(words(Destination), server_default="pacs")
    study_uid: Mapped[str | None]
    header: Mapped[Header | None] = mapped_column(Frozen(Header))
    """These two are for a PACS."""
    patient: Mapped[Patient | None] = mapped_column(Frozen(Patient))
    """For a record system. None for an eye of no known patient."""
    held: Mapped[Urgency | None] = mapped_column(words(Urgency))
    """Of a signed referral that may not be sent yet."""
    failure: Mapped[str | None] = mapped_column(Text)
    """Why the last attempt failed. It names no one."""
    changed_at: Mapped[dt.datetime | None]
    """None while the destination has the latest word."""
    retry_at: Mapped[dt.datetime | None]
    number: Mapped[int] = mapped_column(default=0)
    """Of the latest document. It may not have arrived."""
    series_uid: Mapped[str | None]
    instance_uid: Mapped[str | None]
    digest: Mapped[str | None]
    """Of what the latest document says."""
    unsent: Mapped[bytes | None] = mapped_column(LargeBinary, deferred=True)
    """The latest document, until it has been acknowledged."""


_STUDIES = select(OutboxRow.study_uid).filter_by(visit_id=bindparam("visit"))
_SOURCES = (
    select(SourceRow)
    .join(ImageRow)
    .where(ImageRow.visit_id == bindparam("visit"), ImageRow.withdrawn_at.is_(None))
    .order_by(ImageRow.received_at)
)
# A report also speaks of the visits before it.
_AFFECTED = select(VisitRow.id).where(
    VisitRow.eye_pk == bindparam("eye"), VisitRow.date >= bindparam("day")
)
_MARK_STUDIES = (
    update(OutboxRow)
    .where(OutboxRow.visit_id.in_(_AFFECTED), OutboxRow.study_uid.is_not(None))
    .values(changed_at=bindparam("now"))
)
_MARK_VISITS = update(VisitRow).where(VisitRow.id.in_(_AFFECTED)).values(change_number=None)


def due(site: str, to: Destination, settings: Settings) -> ColumnElement[bool]:
    """The rows that have changed, and have since been quiet for long enough."""
    to_pacs = to is Destination.PACS
    quiet = settings.pacs_quiet_seconds if to_pacs else settings.results_quiet_seconds
    rested = OutboxRow.changed_at <= now() - dt.timedelta(seconds=quiet)
    return and_(OutboxRow.site == site, OutboxRow.destination == to, rested)


def add_source(session: Session, image_id: str, header: Header | None) -> bool:
    """Whether this names a study that the picture was not known to be in."""
    study_uid = header["StudyInstanceUID"] if header else ""
    if not (
        0 < len(study_uid) <= MAX_UID_LENGTH and study_uid.isascii() and study_uid.isprintable()
    ):
        return False
    if session.get(SourceRow, (image_id, study_uid)):
        return False
    session.add(SourceRow(image_id=image_id, study_uid=study_uid, header=header))
    return True


def note_change(session: Session, visit: VisitRow) -> None:
    """Put it in the feed, and have every study that shows this eye looked at again."""
    known = set(session.scalars(_STUDIES, {"visit": visit.id}))
    for source in sources_of(session, visit):
        if source.study_uid not in known:
            known.add(source.study_uid)
            where = {"site": visit.site, "visit_id": visit.id, "study_uid": source.study_uid}
            session.add(OutboxRow(**where, header=source.header))
    session.flush()
    connection, affected = session.connection(), {"eye": visit.eye_pk, "day": visit.date}
    connection.execute(_MARK_STUDIES, {**affected, "now": now()})
    # Even where it was blank when read: the feed may have numbered it since.
    connection.execute(_MARK_VISITS, affected)


def sources_of(session: Session, visit: VisitRow) -> list[SourceRow]:
    """Only the eye's own patient's: an image that was moved here leaves its study behind."""
    sources = session.scalars(_SOURCES, {"visit": visit.id})
    return [source for source in sources if same_patient(source.header, visit.eye)]


def same_patient(header: Header, eye: EyeRow) -> bool:
    return header.patient is not None and header.patient.is_same(eye.identity.patient)
