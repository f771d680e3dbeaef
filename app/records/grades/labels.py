"""Clinicians' grades, image by image."""

import datetime as dt
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.clinical_tables import ReviewRow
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


def _images(session: Session, visit: VisitRow, grade: Grade, grader: str) -> list[LabelledImage]:
    images = select(ImageRow).filter_by(visit_id=visit.id, withdrawn_at=None).order_by(ImageRow.id)
    return [
        LabelledImage(i.id, i.sha256, i.media_type, visit.eye.identity, visit.date, grade, grader)
        for i in session.scalars(images)
        if i.id in grade.gradable
    ]
