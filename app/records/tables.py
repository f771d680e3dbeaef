"""The schema. A change here needs a migration in alembic/versions."""

import datetime as dt
import secrets

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    MetaData,
    String,
    UniqueConstraint,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, validates

from app.records.columns import (
    NEVER_REUSING_IDS,
    Frozen,
    Searchable,
    SearchableText,
    Serial,
    UtcTime,
    words,
)
from app.screening.assessment import Assessment, Heatmap, Side
from app.screening.findings import Urgency
from app.screening.identity import Identity, folded
from app.screening.image import Reason
from app.screening.recommendation import Recommendation
from app.screening.review import Doubt, State, Surroundings
from app.screening.roles import Role
from app.screening.rulebook import Rulebook
from app.screening.surroundings import Origin

LOTS = 2**31
STALE = -1
"""A migration gives a visit this priority to have its outcome worked out again."""


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


def draw_lot() -> int:
    return secrets.randbelow(LOTS)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {str: String(255), dt.datetime: UtcTime}  # noqa: RUF012


class KeyRow(Base):
    __tablename__ = "keys"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    name: Mapped[str]
    role: Mapped[Role] = mapped_column(words(Role))
    site: Mapped[str]
    clinic: Mapped[str | None]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[dt.datetime] = mapped_column(default=now)
    revoked_at: Mapped[dt.datetime | None]


class BundleRow(Base):
    """What reports need of each bundle that has judged a visit."""

    __tablename__ = "bundles"

    id: Mapped[str] = mapped_column(primary_key=True)
    rulebook: Mapped[Rulebook] = mapped_column("protocol", Frozen(Rulebook))
    created_at: Mapped[dt.datetime] = mapped_column(default=now)


class EyeRow(Base):
    """Whoever changes an eye's visits or images locks its patient, and then this row."""

    __tablename__ = "eyes"
    __table_args__ = (
        UniqueConstraint("site", "eye_id"),
        Index(None, "site", "patient_id"),
        Index(None, "site", "eye_key"),
        Index(None, "site", "patient_key"),
        NEVER_REUSING_IDS,
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    site: Mapped[str]
    eye_id: Mapped[str] = mapped_column(Searchable)
    patient_id: Mapped[str | None] = mapped_column(Searchable)
    laterality: Mapped[Side | None] = mapped_column(words(Side))
    issuer: Mapped[str | None]
    birth_date: Mapped[dt.date | None]
    patient_name: Mapped[str | None]
    """From the latest DICOM file that gave one."""
    eye_key: Mapped[str] = mapped_column(SearchableText)
    patient_key: Mapped[str | None] = mapped_column(SearchableText)
    """The two ids, folded."""

    @validates("eye_id", "patient_id")
    def _keep_key(self, name: str, value: str | None) -> str | None:
        setattr(self, name.replace("_id", "_key"), value and folded(value))
        return value

    @property
    def identity(self) -> Identity:
        return Identity(self.eye_id, self.patient_id, self.laterality, self.issuer, self.birth_date)


class VisitRow(Base):
    """A report is worked out from results. Its outcome is copied here for worklists to sort by."""

    __tablename__ = "visits"
    __table_args__ = (
        UniqueConstraint("eye_pk", "date"),
        # With an index on site and date alone, a planner prefers that one, and reads every visit.
        Index(None, "site", "state", "priority", "date", "id"),
        Index(None, "site", "clinic", "state", "priority", "date", "id"),
        Index(None, "site", "lot"),
        Index(None, "site", "change_number"),
        NEVER_REUSING_IDS,
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    site: Mapped[str]
    eye_pk: Mapped[int] = mapped_column(ForeignKey("eyes.id", ondelete="CASCADE"))
    date: Mapped[dt.date]
    bundle_id: Mapped[str] = mapped_column(ForeignKey("bundles.id"))
    revision: Mapped[int]
    recommendation: Mapped[Recommendation] = mapped_column(words(Recommendation))
    urgency: Mapped[Urgency | None] = mapped_column(words(Urgency))
    priority: Mapped[int]
    state: Mapped[State] = mapped_column(words(State), server_default=State.OPEN.value)
    doubts: Mapped[tuple[Doubt, ...] | None] = mapped_column(Frozen(tuple[Doubt, ...]))
    origin: Mapped[Origin] = mapped_column(words(Origin), server_default=Origin.UPLOAD.value)
    concerning: Mapped[bool] = mapped_column(server_default=false())
    """A clinician found disease, or referred."""
    around: Mapped[Surroundings | None] = mapped_column(Frozen(Surroundings))
    last_image_number: Mapped[int] = mapped_column(server_default="0")
    lot: Mapped[int | None] = mapped_column(default=draw_lot)
    """The visit's place in the queue for blind grading. None while every image is graded."""
    changed_at: Mapped[dt.datetime] = mapped_column(default=now)
    change_number: Mapped[int | None] = mapped_column(BigInteger)
    """Its place in the feed. None from a change until the feed is next read."""
    clinic: Mapped[str | None]
    """Its first image's."""

    eye: Mapped[EyeRow] = relationship(lazy="joined", innerjoin=True)

    def raise_doubt(self, doubt: Doubt) -> None:
        others = (each for each in self.doubts or () if each.reason != doubt.reason)
        self.doubts = (*others, doubt)

    def next_image_number(self) -> int:
        self.last_image_number += 1
        return self.last_image_number


class RevisionRow(Base):
    """Append-only: each bundle that has judged a visit, in turn."""

    __tablename__ = "revisions"

    visit_id: Mapped[int] = mapped_column(
        ForeignKey("visits.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    bundle_id: Mapped[str] = mapped_column(ForeignKey("bundles.id"))
    created_at: Mapped[dt.datetime] = mapped_column(default=now)


class ImageRow(Base):
    """One picture. Its results follow it to whichever visit it points at."""

    __tablename__ = "images"
    __table_args__ = (Index(None, "site", "station", "received_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    """Made from the site and the picture's fingerprint, so this key is what enforces rule 4."""
    site: Mapped[str]
    visit_id: Mapped[int] = mapped_column(ForeignKey("visits.id", ondelete="CASCADE"), index=True)
    number: Mapped[int] = mapped_column(server_default="0")
    """What people call it. No other image of the visit has had it, so a note stays true."""
    file: Mapped[str]
    sha256: Mapped[str] = mapped_column(index=True)
    """The original's address in the image store. Two sites can share one."""
    media_type: Mapped[str]
    width: Mapped[int]
    height: Mapped[int]
    captured_at: Mapped[str | None]
    """In ISO 8601, as exact as it was given: a day, a local time, or a time with an offset."""
    station: Mapped[str]
    clinic: Mapped[str | None]
    photographer: Mapped[str | None]
    received_at: Mapped[dt.datetime]
    withdrawn_at: Mapped[dt.datetime | None]

    visit: Mapped[VisitRow] = relationship()


class InstanceRow(Base):
    """A DICOM instance that is this picture."""

    __tablename__ = "instances"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of the site and the SOP Instance UID. A faulty device gives one UID to several pictures."""
    image_id: Mapped[str] = mapped_column(
        ForeignKey("images.id", ondelete="CASCADE"), primary_key=True, index=True
    )


class ResultRow(Base):
    """Append-only: what one bundle made of one image."""

    __tablename__ = "results"

    image_id: Mapped[str] = mapped_column(
        ForeignKey("images.id", ondelete="CASCADE"), primary_key=True
    )
    bundle_id: Mapped[str] = mapped_column(ForeignKey("bundles.id"), primary_key=True)
    created_at: Mapped[dt.datetime] = mapped_column(default=now)
    assessment: Mapped[Assessment | None] = mapped_column(Frozen(Assessment))
    """Without its maps, which no report needs."""
    refusal: Mapped[Reason | None] = mapped_column(Frozen(Reason))
    """Set where a later bundle rejects an image that an earlier one accepted."""
    maps: Mapped[dict[str, Heatmap]] = mapped_column(Frozen(dict[str, Heatmap]), deferred=True)
