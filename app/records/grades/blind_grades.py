"""The blind grades that stand."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.records.clinical_tables import BlindGradeRow
from app.records.tables import EyeRow, VisitRow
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
    found = session.execute(_of_site(site, VisitRow, BlindGradeRow))
    return [
        GradedVisit(visit, _of_last_images([row for _, row in pairs]))
        for visit, pairs in groupby(found, lambda pair: pair[0])
    ]


def graded_eyes(session: Session, site: str) -> list[GradedEye]:
    """Oldest visit first. It is read before every case, so it loads no whole rows."""
    whose = VisitRow.date, VisitRow.id, EyeRow.eye_id, EyeRow.patient_id
    said = BlindGradeRow.camera, BlindGradeRow.machine, BlindGradeRow.grade
    found = session.execute(_of_site(site, *whose, *said).join_from(VisitRow, EyeRow)).all()
    eyes = []
    for _, rows in groupby(sorted(found, key=itemgetter(0)), itemgetter(1)):
        standing = _of_last_images(list(rows))
        *_, eye_id, patient_id, camera, machine, _ = standing[-1]
        grade = most_serious([row.grade for row in standing])
        at_most = grade.grades | grade.at_most
        eyes.append(GradedEye(eye_id, patient_id, camera, grade.findings, machine, at_most))
    return eyes


def _of_site(site: str, *columns: Any) -> Select[*tuple[Any, ...]]:
    return (
        select(*columns)
        .join_from(BlindGradeRow, VisitRow)
        .where(BlindGradeRow.site == site, BlindGradeRow.voided_at.is_(None))
        .order_by(BlindGradeRow.visit_id, BlindGradeRow.id)
    )


def _of_last_images(rows: list[Any]) -> list[Any]:
    images = rows[-1].grade.gradable.keys()
    return [row for row in rows if row.grade.gradable.keys() == images]
