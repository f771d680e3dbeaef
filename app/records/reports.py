"""Reports, read back from stored results."""

from dataclasses import asdict
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.records.tables import BundleRow, EyeRow, ImageRow, ResultRow, VisitRow
from app.screening.image import ImageResult
from app.screening.refusal import Refusal
from app.screening.report import Report, Visit, report_visit, with_history


def visit_report(session: Session, visit: VisitRow) -> Report:
    """The report on this visit alone, with no word of any other."""
    rows = session.execute(
        select(ImageRow.id, ImageRow.file, ResultRow.assessment, ResultRow.refusal)
        .join(ResultRow)
        .where(ImageRow.visit_id == visit.id, ImageRow.withdrawn_at.is_(None))
        .where(ResultRow.bundle_id == visit.bundle_id)
    )
    results = [
        ImageResult(row.id, row.file, row.assessment or Refusal(**asdict(row.refusal)))
        for row in rows
    ]
    protocol = session.get_one(BundleRow, visit.bundle_id).protocol
    return report_visit(
        Visit(visit.site, visit.eye.identity, visit.date, visit.revision, protocol, results)
    )


def eye_report(session: Session, site: str, eye_id: str, day: date | None = None) -> Report | None:
    """The report on the eye's latest visit, or the one on `day`, with the visits before it."""
    visits = session.scalars(
        select(VisitRow)
        .join(EyeRow)
        .where(EyeRow.site == site, EyeRow.eye_id == eye_id, VisitRow.date <= (day or date.max))
        .order_by(VisitRow.date.desc())
    ).all()
    reports = [report for visit in visits if (report := visit_report(session, visit)).images]
    if not reports or day not in (None, reports[0].visit.date):
        return None
    return with_history(reports[0], reports[1:])


def find_image(session: Session, site: str, image_id: str) -> ImageRow | None:
    if not image_id.isalnum():
        return None
    return session.scalar(select(ImageRow).filter_by(id=image_id, site=site))
