"""Clinicians' grades, image by image."""

import datetime as dt
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.clinical_tables import BlindGradeRow, ReviewRow, SkipRow
from app.records.grades.blind_grades import graded_visits
from app.records.tables import ImageRow, VisitRow
from app.screening.grade import Grade
from app.screening.identity import Identity
from app.screening.review import State


@dataclass(frozen=True)
class LabelledImage:
    image_id: str
    sha256: str
    media_type: str
    eye: Identity
    date: dt.date
    grade: Grade
    grader: str


def blind_labels(session: Session, site: str) -> list[LabelledImage]:
    graded = graded_visits(session, site)
    return [i for each in graded for i in _images(session, each.visit, each.grade, each.graders)]


def review_labels(session: Session, site: str) -> list[LabelledImage]:
    """From the reviews that stand."""
    rows = session.execute(
        select(VisitRow, ReviewRow)
        .join(ReviewRow)
        .where(VisitRow.site == site, VisitRow.state.in_([s for s in State if s.reviewed]))
        .order_by(VisitRow.id, ReviewRow.number)
    ).all()
    latest = {row.VisitRow: row.ReviewRow for row in rows}
    return [i for visit, r in latest.items() for i in _images(session, visit, r.grade, r.reviewer)]


def skipped_images(session: Session, site: str) -> list[LabelledImage]:
    """Of visits that were put off, and have no blind grade. They may be the hard ones."""
    graded = select(BlindGradeRow.visit_id).filter_by(site=site, voided_at=None)
    rows = session.execute(
        select(VisitRow, SkipRow.grader)
        .join(SkipRow)
        .where(VisitRow.site == site, VisitRow.id.not_in(graded))
        .order_by(VisitRow.id, SkipRow.grader)
    ).all()
    return [
        image
        for visit, skips in groupby(rows, lambda row: row[0])
        for image in _images(session, visit, None, " and ".join(row[1] for row in skips))
    ]


def _images(
    session: Session, visit: VisitRow, grade: Grade | None, grader: str
) -> list[LabelledImage]:
    images = select(ImageRow).filter_by(visit_id=visit.id, withdrawn_at=None).order_by(ImageRow.id)
    said = grade or Grade({}, {})
    return [
        LabelledImage(i.id, i.sha256, i.media_type, visit.eye.identity, visit.date, said, grader)
        for i in session.scalars(images)
        if grade is None or i.id in grade.gradable
    ]
