"""Reports, read back from stored results."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.clinical_tables import ReviewRow
from app.records.tables import BundleRow, EyeRow, ImageRow, ResultRow, VisitRow
from app.screening.image import ImageResult
from app.screening.refusal import Refusal
from app.screening.report import Report, Visit, report_visit, with_history
from app.screening.review import Review, State


def visit_report(session: Session, visit: VisitRow) -> Report:
    """The report on this visit alone, with no word of any other."""
    rows = session.execute(
        select(ImageRow.id, ImageRow.file, ResultRow.assessment, ResultRow.refusal)
        .join(ResultRow)
        .where(ImageRow.visit_id == visit.id, ImageRow.withdrawn_at.is_(None))
        .where(ResultRow.bundle_id == visit.bundle_id)
    ).all()
    results = [
        ImageResult(row.id, row.file, row.assessment or Refusal(**asdict(row.refusal)))
        for row in rows
    ]
    protocol = session.get_one(BundleRow, visit.bundle_id).protocol
    review = next(iter(reviews_of(session, visit, [row.id for row in rows])), None)
    eye, doubts = visit.eye.identity, visit.doubts or ()
    return report_visit(
        Visit(visit.site, eye, visit.date, visit.revision, protocol, results, review, doubts)
    )


def reviews_of(session: Session, visit: VisitRow, images: Collection[str]) -> list[Review]:
    """Newest first. `images` are the ids of those that the visit has now."""
    rows = session.scalars(
        select(ReviewRow).filter_by(visit_id=visit.id).order_by(ReviewRow.number.desc())
    ).all()
    return [
        Review(
            findings=row.grade.findings,
            gradable=row.grade.gradable,
            number=row.number,
            recommendation=row.recommendation,
            note=row.note,
            reviewer=row.reviewer,
            reviewed_at=row.created_at,
            current=row is rows[0]
            and row.grade.gradable.keys() == set(images)
            and row.laterality == visit.eye.laterality,
        )
        for row in rows
    ]


def report_with_history(session: Session, visit: VisitRow) -> Report:
    earlier = session.scalars(
        select(VisitRow)
        .where(VisitRow.eye_pk == visit.eye_pk, VisitRow.date < visit.date)
        .where(VisitRow.state != State.EMPTY)
        .order_by(VisitRow.date.desc())
    ).all()
    return with_history(visit_report(session, visit), [visit_report(session, v) for v in earlier])


def find_visit(session: Session, site: str, eye_id: str, day: date | None) -> VisitRow | None:
    """The eye's visit on `day`, or else its latest. One with no images left comes last."""
    visits = select(VisitRow).join(EyeRow).where(EyeRow.site == site, EyeRow.eye_id == eye_id)
    if day:
        visits = visits.where(VisitRow.date == day)
    order = (VisitRow.state == State.EMPTY, VisitRow.date.desc())
    return session.scalar(visits.order_by(*order).limit(1))


def eye_report(session: Session, site: str, eye_id: str, day: date | None = None) -> Report | None:
    """The report on the eye's latest visit, or the one on `day`, with the visits before it."""
    visit = find_visit(session, site, eye_id, day)
    return report_with_history(session, visit) if visit and visit.state != State.EMPTY else None


def find_image(session: Session, site: str, image_id: str) -> ImageRow | None:
    if not image_id.isalnum():
        return None
    return session.scalar(select(ImageRow).filter_by(id=image_id, site=site))


def image_ids(report: Report) -> list[str]:
    return [image.image_id for image in report.images if image.image_id]
