"""What a station has sent today, and may still put right."""

import datetime as dt
from dataclasses import dataclass

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.orm import Session, selectinload

from app.records.clinical_tables import CorrectionRow
from app.records.tables import ImageRow
from app.records.visits.reports import reviews_of, visit_reports
from app.screening.assessment import Quality, Side
from app.screening.consensus import other_side
from app.screening.image import ImageReport, Reason, Status
from app.screening.refusal import Refusal
from app.screening.report import Report

MAX_CAPTURES = 1000
_FOR_A_PHOTOGRAPHER = ("repeatedly_ungradable", "sides_disagree")


@dataclass(frozen=True)
class Shift:
    """One station's day."""

    site: str
    station: str
    start: dt.datetime

    @property
    def today(self) -> dt.date:
        return self.start.date()


@dataclass(frozen=True)
class Capture:
    """An image with no finding: those are for a clinician to tell."""

    image_id: str
    file: str
    eye_id: str
    patient_id: str | None
    laterality: Side | None
    date: dt.date
    status: Status
    quality: Quality | None
    other_side: Side | None
    """The side that it shows, if that is not its eye's."""
    warnings: tuple[Reason, ...]
    """Of its visit."""
    reviewed: bool


def read_captures(session: Session, shift: Shift) -> list[Capture]:
    """Newest first."""
    newest = select(ImageRow).where(*_of(shift)).order_by(ImageRow.received_at.desc())
    rows = session.scalars(newest.options(selectinload(ImageRow.visit)).limit(MAX_CAPTURES)).all()
    reports = visit_reports(session, list({row.visit for row in rows}))
    captures = {i.image_id: _capture(report, i) for report in reports for i in report.images}
    return [captures[row.id] for row in rows if row.id in captures]


def require_correctable(session: Session, shift: Shift, image: ImageRow) -> None:
    if not session.scalar(select(ImageRow.id).filter_by(id=image.id).where(*_of(shift))):
        raise Refusal(
            "not_found", "This is not among your images of today. Ask a clinician to move it."
        )
    if any(image.id in review.gradable for review in reviews_of(session, image.visit, ())):
        raise Refusal(
            "already_reviewed", "A clinician has reviewed this image, so ask one to move it."
        )


def _of(shift: Shift) -> tuple[ColumnElement[bool], ...]:
    """An image that someone else has moved or withdrawn is no longer the station's."""
    taken = exists().where(
        CorrectionRow.image_id == ImageRow.id, CorrectionRow.corrector != shift.station
    )
    sent = ImageRow.site == shift.site, ImageRow.station == shift.station
    return *sent, ImageRow.received_at >= shift.start, ImageRow.withdrawn_at.is_(None), ~taken


def _capture(report: Report, image: ImageReport) -> Capture:
    return Capture(
        image_id=image.image_id or "",
        file=image.file,
        eye_id=report.eye_id,
        patient_id=report.patient_id,
        laterality=report.laterality,
        date=report.visit.date,
        status=image.status,
        quality=image.quality,
        other_side=other_side(image.anatomy, report.laterality),
        warnings=tuple(r for r in report.reasons if r.code in _FOR_A_PHOTOGRAPHER),
        reviewed=report.review is not None and image.image_id in report.review.gradable,
    )
