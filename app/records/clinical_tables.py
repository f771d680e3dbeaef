"""What clinicians add to the record. None of it changes a result."""

import datetime as dt

from sqlalchemy import ForeignKey, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from app.records.columns import NEVER_REUSING_IDS, Frozen, Serial, words
from app.records.tables import Base, now
from app.screening.assessment import Camera, Side
from app.screening.findings import Label
from app.screening.grade import Grade
from app.screening.recommendation import Recommendation


class ReviewRow(Base):
    """Append-only."""

    __tablename__ = "reviews"

    visit_id: Mapped[int] = mapped_column(
        ForeignKey("visits.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    grade: Mapped[Grade] = mapped_column(Frozen(Grade))
    laterality: Mapped[Side | None] = mapped_column(words(Side))
    """As declared at the time."""
    recommendation: Mapped[Recommendation] = mapped_column(words(Recommendation))
    note: Mapped[str] = mapped_column(Text)
    reviewer: Mapped[str]
    imported: Mapped[bool] = mapped_column(server_default=false())
    created_at: Mapped[dt.datetime] = mapped_column(default=now)


class BlindGradeRow(Base):
    __tablename__ = "blind_grades"
    __table_args__ = (NEVER_REUSING_IDS,)

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    site: Mapped[str] = mapped_column(index=True)
    visit_id: Mapped[int] = mapped_column(ForeignKey("visits.id", ondelete="CASCADE"), index=True)
    grade: Mapped[Grade] = mapped_column(Frozen(Grade))
    machine: Mapped[dict[str, Label]] = mapped_column(Frozen(dict[str, Label]))
    """The consensus that the grader did not see."""
    camera: Mapped[Camera | None] = mapped_column(words(Camera))
    grader: Mapped[str]
    created_at: Mapped[dt.datetime] = mapped_column(default=now)
    voided_at: Mapped[dt.datetime | None]
    """Set once a graded image has left the visit, since the grade may rest on it."""


class OpeningRow(Base):
    """Someone has been shown the machine's answer for this eye, and cannot grade it blind."""

    __tablename__ = "openings"

    eye_pk: Mapped[int] = mapped_column(ForeignKey("eyes.id", ondelete="CASCADE"), primary_key=True)
    viewer: Mapped[str] = mapped_column(primary_key=True)
    """A key's name, so that a new key for the same person forgets nothing."""


class CorrectionRow(Base):
    """Append-only: an image that was moved or withdrawn."""

    __tablename__ = "corrections"
    __table_args__ = (NEVER_REUSING_IDS,)

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    image_id: Mapped[str] = mapped_column(ForeignKey("images.id", ondelete="CASCADE"), index=True)
    from_visit_id: Mapped[int | None] = mapped_column(
        ForeignKey("visits.id", ondelete="SET NULL"), index=True
    )
    to_visit_id: Mapped[int | None] = mapped_column(
        ForeignKey("visits.id", ondelete="SET NULL"), index=True
    )
    withdrawal: Mapped[bool]
    reason: Mapped[str] = mapped_column(Text)
    corrector: Mapped[str]
    created_at: Mapped[dt.datetime] = mapped_column(default=now)


class SkipRow(Base):
    """A grader has put this visit off until they have graded the rest."""

    __tablename__ = "skips"

    visit_id: Mapped[int] = mapped_column(
        ForeignKey("visits.id", ondelete="CASCADE"), primary_key=True
    )
    grader: Mapped[str] = mapped_column(primary_key=True)
    skipped_at: Mapped[dt.datetime]
