"""The blind grades that stand."""

from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.clinical_tables import BlindGradeRow
from app.records.tables import VisitRow
from app.screening.grade import Grade
from app.screening.graders import most_serious
from app.screening.progress import GradedEye


@dataclass(frozen=True)
class GradedVisit:
    visit: VisitRow
    rows: list[BlindGradeRow]
    """The latest, and any others of the same images."""

    @property
    def grade(self) -> Grade:
        return most_serious([row.grade for row in self.rows])

    @property
    def graders(self) -> str:
        return " and ".join(dict.fromkeys(row.grader for row in self.rows))


def grades_of(session: Session, visit: VisitRow) -> list[BlindGradeRow]:
    """Oldest first."""
    rows = select(BlindGradeRow).filter_by(visit_id=visit.id, voided_at=None)
    return list(session.scalars(rows.order_by(BlindGradeRow.id)))


def graded_visits(session: Session, site: str) -> list[GradedVisit]:
    found = session.execute(
        select(VisitRow, BlindGradeRow)
        .join(BlindGradeRow)
        .where(BlindGradeRow.site == site, BlindGradeRow.voided_at.is_(None))
        .order_by(VisitRow.id, BlindGradeRow.id)
    )
    graded = []
    for visit, pairs in groupby(found, lambda pair: pair[0]):
        rows = [row for _, row in pairs]
        images = rows[-1].grade.gradable.keys()
        graded.append(GradedVisit(visit, [r for r in rows if r.grade.gradable.keys() == images]))
    return graded


def graded_eyes(session: Session, site: str) -> list[GradedEye]:
    """Oldest visit first."""
    return list(map(_as_eye, sorted(graded_visits(session, site), key=lambda g: g.visit.date)))


def _as_eye(graded: GradedVisit) -> GradedEye:
    eye, grade, last = graded.visit.eye, graded.grade, graded.rows[-1]
    at_most = grade.grades | grade.at_most
    return GradedEye(eye.eye_id, eye.patient_id, last.camera, grade.findings, last.machine, at_most)
