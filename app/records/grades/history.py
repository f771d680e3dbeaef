"""Grades that came with an archive."""

from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.access.audit import note_changed
from app.records.clinical_tables import BlindGradeRow, ReviewRow
from app.records.grades.grading import keep_blind_grade
from app.records.images.filing import lock_visit
from app.records.tables import VisitRow, draw_lot, now
from app.records.visits.outcomes import refresh_visit
from app.records.visits.reports import image_ids, reviews_of, site_visit, visit_report
from app.screening.findings import Urgency
from app.screening.grade import CLINICIANS_TITLES, Grade
from app.screening.refusal import Refusal
from app.screening.review import Review
from app.screening.surroundings import Origin


def add_imported_grade(
    session: Session, site: str, visit_id: int, grade: Grade, grader: str, *, blind: bool
) -> None:
    """Harmless to repeat. A corrected table's grade replaces the last, but never a clinician's."""
    lock_visit(session, visit := site_visit(session, site, visit_id))
    report = visit_report(session, visit)
    unsaid = dict.fromkeys(name for name in report.scope.titles if name not in CLINICIANS_TITLES)
    urgency = Urgency.URGENT if grade.is_urgent else None
    grade = replace(grade, findings=unsaid | grade.findings, urgency=urgency)
    reviews = reviews_of(session, visit, image_ids(report))
    last = next((review for review in reviews if review.imported), None)
    if last is None or any(getattr(last, name) != value for name, value in vars(grade).items()):
        if visit.origin is Origin.UPLOAD or not all(review.imported for review in reviews):
            raise Refusal("visit_in_use", "The visit has an upload, or a clinician's review.")
        _add_review(session, visit, grade, grader, len(reviews) + 1)
        _void_imported_blind_grade(session, visit, last)
    if blind and visit.lot is not None and grade.gradable.keys() == set(image_ids(report)):
        keep_blind_grade(session, visit, report, grade, grader)


def _add_review(session: Session, visit: VisitRow, grade: Grade, grader: str, number: int) -> None:
    session.add(
        ReviewRow(
            visit_id=visit.id,
            number=number,
            grade=grade,
            laterality=visit.eye.laterality,
            recommendation=grade.calls_for,
            note="",
            reviewer=grader,
            imported=True,
        )
    )
    note_changed(session, "import", visit, "an imported grade of")
    visit.origin = Origin.ARCHIVE
    refresh_visit(session, visit)


def _void_imported_blind_grade(session: Session, visit: VisitRow, last: Review | None) -> None:
    if last is not None:
        theirs = select(BlindGradeRow).filter_by(visit_id=visit.id, grader=last.reviewer)
        for row in session.scalars(theirs.filter_by(voided_at=None)):
            row.voided_at, visit.lot = now(), draw_lot()
