"""What another bundle would make of the visits on record. Nothing is written."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from app.pipeline.examiner import Examiner
from app.pipeline.recorder import screen_again
from app.records.database import Database
from app.records.images.store import ImageStore
from app.records.tables import ImageRow, VisitRow
from app.records.visits.reports import visit_report
from app.screening.findings import Urgency
from app.screening.image import ImageResult
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.report import Report, Visit, report_visit
from app.screening.review import State


@dataclass(frozen=True)
class Comparison:
    site: str
    now: Report
    candidate: Report | None
    """None if an original could not be read."""

    @property
    def changes(self) -> list[str]:
        if (new := self.candidate) is None:
            return ["an original could not be read"]
        before, after = _conclusions(self.now), _conclusions(new)
        return [
            f"{name}: {before.get(name, 'no finding')} to {after.get(name, 'no finding')}"
            for name in before | after
            if before.get(name) != after.get(name)
        ]

    @property
    def loses_urgency(self) -> bool:
        new = self.candidate or self.now
        return self.now.machine_urgency is Urgency.URGENT and new.machine_urgency != Urgency.URGENT

    @property
    def clinician(self) -> Recommendation | None:
        review = self.now.review
        return review.recommendation if review and review.current else None


def choose_visits(
    database: Database, site: str | None, since: datetime.date | None, sample: int | None
) -> Sequence[int]:
    visits = select(VisitRow.id).where(VisitRow.state != State.EMPTY)
    if site:
        visits = visits.where(VisitRow.site == site)
    if since:
        visits = visits.where(VisitRow.date >= since)
    with database.reading() as session:
        return sorted(session.scalars(visits.order_by(func.random()).limit(sample)))


def compare(
    database: Database, store: ImageStore, candidate: Examiner, visit_id: int
) -> Comparison | None:
    """None for a visit that has no images, or has just been erased."""
    with database.reading() as session:
        if (row := session.get(VisitRow, visit_id)) is None:
            return None
        now = visit_report(session, row)
        counted = select(ImageRow).filter_by(visit_id=visit_id, withdrawn_at=None)
        images = session.scalars(counted).all()
    if not images:
        return None
    try:
        outcomes = screen_again(candidate, store, {image.id: image.sha256 for image in images})
    except Refusal:
        return Comparison(row.site, now, None)
    results = [ImageResult(image.id, image.file, outcomes[image.id]) for image in images]
    visit = Visit(row.site, row.eye.identity, row.date, row.revision, candidate.rulebook, results)
    return Comparison(row.site, now, report_visit(visit))


def _conclusions(report: Report) -> dict[str, object]:
    return {
        "recommendation": report.machine_recommendation,
        "urgency": "urgent" if report.machine_urgency is Urgency.URGENT else "not urgent",
        "gradable images": report.visit.gradable,
        **{disease: finding.says for disease, finding in (report.consensus or {}).items()},
    }
