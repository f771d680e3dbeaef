"""Putting a clinician's review on record."""

from dataclasses import replace

from sqlalchemy.orm import Session

from app.records.access.audit import note_changed
from app.records.clinical_tables import ReviewRow
from app.records.images.filing import lock_visit
from app.records.tables import VisitRow
from app.records.visits.outcomes import refresh_visit
from app.records.visits.reports import image_ids, visit_report
from app.screening.findings import Urgency
from app.screening.grade import Grade
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.report import Report


def add_review(
    session: Session,
    visit: VisitRow,
    reviewer: str,
    grade: Grade,
    recommendation: Recommendation,
    note: str,
    replaces: int,
) -> None:
    """`replaces` is the number of the review that the reviewer saw, or 0."""
    lock_visit(session, visit)
    report = visit_report(session, visit)
    grade.check(report.scope.titles, image_ids(report))
    latest = report.review.number if report.review else 0
    if replaces != latest:
        raise Refusal(
            "review_conflict",
            "The visit's latest review is not the one that you are replacing: a colleague may "
            "just have reviewed it. Load it again, and read theirs first.",
        )
    session.add(
        ReviewRow(
            visit_id=visit.id,
            number=latest + 1,
            grade=replace(grade, urgency=_urgency(grade, recommendation, report)),
            laterality=report.laterality,
            recommendation=recommendation,
            note=note,
            reviewer=reviewer,
        )
    )
    note_changed(session, reviewer, visit, f"review {latest + 1} of")
    visit.doubts = tuple(d for d in visit.doubts or () if reviewer not in d.shown_to) or None
    refresh_visit(session, visit)


def _urgency(grade: Grade, recommendation: Recommendation, before: Report) -> Urgency | None:
    """A referral that leaves urgency out keeps what the visit had."""
    if recommendation is not Recommendation.REFER:
        if grade.urgency is Urgency.URGENT:
            raise Refusal("invalid_urgency", "Only a referral can be urgent.")
        return None
    if grade.is_urgent:
        return Urgency.URGENT
    return grade.urgency or before.urgency or before.machine_urgency or Urgency.ROUTINE
