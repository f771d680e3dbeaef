"""What each visit adds to the figures, kept in narrow rows so that a year sums quickly."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import (
    Column,
    Date,
    ForeignKey,
    Integer,
    Row,
    String,
    Table,
    bindparam,
    delete,
    exists,
    insert,
    select,
)
from sqlalchemy.orm import Session

from app.records.columns import Serial
from app.records.tables import Base, ImageRow, VisitRow
from app.records.visits.reports import image_ids, reviews_of, visit_reports
from app.screening import figures
from app.screening.image import Status
from app.screening.report import Report
from app.screening.surroundings import Origin

_BATCH = 500

counts = Table(
    "counts",
    Base.metadata,
    Column("site", String(255), primary_key=True),
    Column("date", Date, primary_key=True),
    Column(
        "visit_id",
        Serial,
        ForeignKey("visits.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
    # One for each clinic, station and photographer. The visit itself counts in the first image's.
    Column("part", Integer, primary_key=True),
    Column("month", String(255), nullable=False),
    Column("clinic", String(255)),
    Column("station", String(255), nullable=False),
    Column("photographer", String(255)),
    Column("review_number", Integer),
    Column("minutes_to_final", Integer),
    *(Column(name, Integer, nullable=False) for name in figures.COUNTS),
    # SQLite then keeps the rows in the order of their days.
    sqlite_with_rowid=False,
)
_TAKEN_BY = ImageRow.clinic, ImageRow.station, ImageRow.photographer
_IMAGES = (
    select(ImageRow.visit_id, ImageRow.id, ImageRow.received_at, *_TAKEN_BY)
    .where(ImageRow.visit_id.in_(bindparam("visits")), ImageRow.withdrawn_at.is_(None))
    .order_by(ImageRow.received_at, ImageRow.number)
)
_FORGET, _ADD = delete(counts).where(counts.c.visit_id.in_(bindparam("visits"))), insert(counts)


def recount(session: Session, reports: dict[VisitRow, Report]) -> None:
    """History counts for nothing."""
    if not (live := {visit.id: visit for visit in reports if visit.origin is Origin.UPLOAD}):
        return
    images = defaultdict(list)
    for image in session.execute(_IMAGES, {"visits": list(live)}):
        images[image.visit_id].append(image)
    rows: list[dict[str, Any]] = []
    for visit in live.values():
        if theirs := images[visit.id]:
            visit.clinic = theirs[0].clinic
            rows += _parts(session, visit, reports[visit], theirs)
    session.execute(_FORGET, {"visits": list(live)})
    if rows:
        session.execute(_ADD, rows)


def count_uncounted(session: Session) -> None:
    """After a migration."""
    uncounted = VisitRow.origin == Origin.UPLOAD, ~exists().where(counts.c.visit_id == VisitRow.id)
    ids = session.scalars(select(VisitRow.id).where(*uncounted)).all()
    for start in range(0, len(ids), _BATCH):
        batch = select(VisitRow).where(VisitRow.id.in_(ids[start : start + _BATCH]))
        visits = session.scalars(batch).all()
        recount(session, dict(zip(visits, visit_reports(session, visits), strict=True)))


def _parts(
    session: Session, visit: VisitRow, report: Report, images: Sequence[Row[*tuple[Any, ...]]]
) -> Iterator[dict[str, Any]]:
    reviews = [report.review] if report.review else []
    if report.review and report.review.number > 1:
        reviews = reviews_of(session, visit, image_ids(report))
    arrivals: list[dt.datetime] = [image.received_at for image in images]
    standing = figures.standing_review(report)
    whole = {name: int(count) for name, count in vars(figures.count_visit(report, reviews)).items()}
    wait = figures.minutes_to_final(report, reviews, arrivals)
    poor = {image.image_id for image in report.images if image.status is not Status.SCREENED}
    parts = defaultdict(list)
    for image in images:
        parts[image.clinic, image.station, image.photographer].append(image.id)
    for part, ((clinic, station, photographer), ids) in enumerate(parts.items()):
        yield {
            **(vars(figures.Counts()) if part else whole),
            "site": visit.site,
            "date": visit.date,
            "visit_id": visit.id,
            "part": part,
            "month": visit.date.isoformat()[:7],
            "clinic": clinic,
            "station": station,
            "photographer": photographer,
            "review_number": standing.number if standing and not part else None,
            "minutes_to_final": None if part else wait,
            "images": len(ids),
            "ungradable": len(poor.intersection(ids)),
        }
