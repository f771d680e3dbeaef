"""Reports, read back from stored results."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.records.clinical_tables import ReviewRow
from app.records.tables import BundleRow, ImageRow, ResultRow, VisitRow
from app.records.visits.eyes import find_eye
from app.screening.image import ImageResult
from app.screening.refusal import Refusal
from app.screening.report import Report, Visit, report_visit, with_history
from app.screening.review import Review, State, Surroundings
from app.screening.surroundings import Origin

_RESULTS = (
    select(VisitRow.id, ImageRow.id, ImageRow.file, ResultRow.assessment, ResultRow.refusal)
    .join_from(ImageRow, VisitRow)
    .join_from(ImageRow, ResultRow)
    .where(VisitRow.id.in_(bindparam("visits")), ImageRow.withdrawn_at.is_(None))
    .where(ResultRow.bundle_id == VisitRow.bundle_id)
)
_REVIEWS = (
    select(ReviewRow)
    .where(ReviewRow.visit_id.in_(bindparam("visits")))
    .order_by(ReviewRow.number.desc())
)
_RULEBOOKS = select(BundleRow.id, BundleRow.rulebook).where(BundleRow.id.in_(bindparam("bundles")))


def visit_report(session: Session, visit: VisitRow) -> Report:
    """The report on one visit, with nothing of the others."""
    return visit_reports(session, [visit])[0]


def visit_reports(session: Session, visits: Sequence[VisitRow]) -> list[Report]:
    """In three queries, however many visits there are."""
    ids = [visit.id for visit in visits]
    results, reviews = _results(session, ids), _review_rows(session, ids)
    bundles = session.execute(_RULEBOOKS, {"bundles": list({v.bundle_id for v in visits})})
    protocols = {bundle.id: bundle.rulebook for bundle in bundles}

    def report(visit: VisitRow) -> Report:
        images, rulebook = results[visit.id], protocols[visit.bundle_id]
        latest = _reviews(reviews[visit.id][:1], visit, [image.image_id for image in images])
        return report_visit(
            Visit(
                *(visit.site, visit.eye.identity, visit.date, visit.revision, rulebook, images),
                review=next(iter(latest), None),
                doubts=visit.doubts or (),
                around=visit.around or Surroundings(),
                history=visit.origin is not Origin.UPLOAD,
            )
        )

    return list(map(report, visits))


def reviews_of(session: Session, visit: VisitRow, images: Collection[str]) -> list[Review]:
    """Newest first. `images` are the ids of those that the visit has now."""
    return _reviews(_review_rows(session, [visit.id])[visit.id], visit, images)


def _results(session: Session, visit_ids: list[int]) -> dict[int, list[ImageResult]]:
    rows = session.execute(_RESULTS, {"visits": visit_ids})
    results = defaultdict(list)
    for visit_id, image_id, file, assessment, refusal in rows:
        outcome = Refusal(refusal.code, refusal.message) if refusal else assessment
        assert outcome is not None
        results[visit_id].append(ImageResult(image_id, file, outcome))
    return results


def _review_rows(session: Session, visit_ids: list[int]) -> dict[int, list[ReviewRow]]:
    rows = defaultdict(list)
    for row in session.scalars(_REVIEWS, {"visits": visit_ids}):
        rows[row.visit_id].append(row)
    return rows


def _reviews(
    rows: Sequence[ReviewRow], visit: VisitRow, images: Collection[str | None]
) -> list[Review]:
    return [
        Review(
            **vars(row.grade),
            number=row.number,
            recommendation=row.recommendation,
            note=row.note,
            reviewer=row.reviewer,
            reviewed_at=row.created_at,
            imported=row.imported,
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
    report, *history = visit_reports(session, [visit, *earlier])
    return with_history(report, history)


def find_visit(session: Session, site: str, eye_id: str, day: date | None) -> VisitRow | None:
    """The eye's visit on `day`, or else its latest. One with no images left comes last."""
    if (eye := find_eye(session, site, eye_id)) is None:
        return None
    visits = select(VisitRow).filter_by(eye_pk=eye.id)
    if day:
        visits = visits.where(VisitRow.date == day)
    order = (VisitRow.state == State.EMPTY, VisitRow.date.desc())
    return session.scalar(visits.order_by(*order).limit(1))


def site_visit(session: Session, site: str, visit_id: int) -> VisitRow:
    """For an id from a request or an earlier transaction: its patient may be erased by now."""
    if visit := session.scalar(select(VisitRow).filter_by(id=visit_id, site=site)):
        return visit
    raise Refusal("not_found", "This site has no such visit.")


def eye_report(session: Session, site: str, eye_id: str, day: date | None = None) -> Report | None:
    """The report on the eye's latest visit, or the one on `day`, with the visits before it."""
    visit = find_visit(session, site, eye_id, day)
    return report_with_history(session, visit) if visit and visit.state != State.EMPTY else None


def find_image(session: Session, site: str, image_id: str) -> ImageRow | None:
    if not image_id.isalnum():
        return None
    return session.scalar(select(ImageRow).filter_by(id=image_id, site=site))


def site_image(session: Session, site: str, image_id: str) -> ImageRow:
    if image := find_image(session, site, image_id):
        return image
    raise Refusal("not_found", "This site has no such image.")


def image_ids(report: Report) -> list[str]:
    return [image.image_id for image in report.images if image.image_id]
