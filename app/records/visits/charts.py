"""Everything on record around one visit: what a clinician needs beside its report."""

import datetime as dt
from dataclasses import dataclass

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from app.records.clinical_tables import CorrectionRow
from app.records.grades.blind_grades import grades_of
from app.records.tables import BundleRow, EyeRow, ImageRow, ResultRow, VisitRow
from app.records.visits.eyes import eyes_of
from app.records.visits.reports import image_ids, report_with_history, reviews_of
from app.screening.assessment import Side
from app.screening.findings import DecisionRule, Label, Urgency
from app.screening.grade import Grade
from app.screening.recommendation import Recommendation
from app.screening.report import Report
from app.screening.review import Review, State


@dataclass(frozen=True)
class ImageDetails:
    number: int
    """Stays as it is while other images come and go."""
    file: str
    width: int
    height: int
    captured_at: str | None
    station: str
    withdrawn: bool
    maps: dict[str, tuple[int, int, int, int]]
    """What each map covers: left, top, right and bottom."""
    rules: dict[str, DecisionRule]
    """The thresholds for this image's kind of camera."""


@dataclass(frozen=True)
class OtherVisit:
    eye_id: str
    laterality: Side | None
    date: dt.date
    recommendation: Recommendation
    state: State
    urgency: Urgency | None


@dataclass(frozen=True)
class Correction:
    image_id: str
    file: str
    from_eye: str | None
    to_eye: str | None
    withdrawal: bool
    reason: str
    corrector: str
    corrected_at: dt.datetime


@dataclass(frozen=True)
class BlindGrade:
    grade: Grade
    grader: str
    graded_at: dt.datetime


@dataclass(frozen=True)
class LastVisit:
    date: dt.date
    images: dict[str, ImageDetails]


@dataclass(frozen=True)
class Chart:
    report: Report
    images: dict[str, ImageDetails]
    """By id, the withdrawn ones included."""
    reviews: tuple[Review, ...]
    """Newest first."""
    corrections: tuple[Correction, ...]
    visits: tuple[OtherVisit, ...]
    """All of this eye's, newest first."""
    fellow_eyes: tuple[OtherVisit, ...]
    """The patient's other eyes, each at its visit on the same day, or else its latest."""
    blind_grades: tuple[BlindGrade, ...]
    flagged: dict[str, Label]
    """What blind grades found that still awaits a review."""
    last_visit: LastVisit | None
    """The latest before this one that has images."""


def read_chart(session: Session, visit: VisitRow) -> Chart:
    report = report_with_history(session, visit)
    return Chart(
        report,
        _images(session, visit),
        tuple(reviews_of(session, visit, image_ids(report))),
        _corrections(session, visit),
        _visits(session, visit.eye),
        _fellow_eyes(session, visit),
        tuple(BlindGrade(r.grade, r.grader, r.created_at) for r in grades_of(session, visit)),
        _flagged(visit, report),
        _last_visit(session, visit, report),
    )


def emptied_fellows(session: Session, visit: VisitRow) -> list[VisitRow]:
    """The patient's visits of that day with no image left, where one can be brought back."""
    if (patient := visit.eye.identity.patient) is None:
        return []
    eyes = [
        e.id
        for e in eyes_of(session, visit.site, patient.id)
        if patient.is_same(e.identity.patient)
    ]
    emptied = select(VisitRow).filter_by(date=visit.date, state=State.EMPTY)
    return list(session.scalars(emptied.where(VisitRow.eye_pk.in_(eyes))))


def _flagged(visit: VisitRow, report: Report) -> dict[str, Label]:
    found = [d.found for d in visit.doubts or () if d.found and d.reason in report.reasons]
    return dict(sorted(found, key=lambda finding: list(Label).index(finding[1])))


def _last_visit(session: Session, visit: VisitRow, report: Report) -> LastVisit | None:
    if (day := next((v.date for v in report.earlier_visits if v.images), None)) is None:
        return None
    last = session.scalars(select(VisitRow).filter_by(eye_pk=visit.eye_pk, date=day)).one()
    return LastVisit(day, {id: i for id, i in _images(session, last).items() if not i.withdrawn})


def _images(session: Session, visit: VisitRow) -> dict[str, ImageDetails]:
    rulebook, details = session.get_one(BundleRow, visit.bundle_id).rulebook, {}
    for image in session.scalars(select(ImageRow).filter_by(visit_id=visit.id)).all():
        result = session.get(ResultRow, (image.id, visit.bundle_id))
        camera = result.assessment.camera if result and result.assessment else None
        details[image.id] = ImageDetails(
            *(
                image.number,
                image.file,
                image.width,
                image.height,
                image.captured_at,
                image.station,
            ),
            withdrawn=image.withdrawn_at is not None,
            maps={name: each.box for name, each in result.maps.items()} if result else {},
            rules=rulebook.rules(visit.site, camera),
        )
    return details


def _corrections(session: Session, visit: VisitRow) -> tuple[Correction, ...]:
    def eye_of(visit_id: int | None) -> str | None:
        return session.get_one(VisitRow, visit_id).eye.eye_id if visit_id else None

    rows = session.execute(
        select(CorrectionRow, ImageRow.file)
        .join(ImageRow)
        .where(or_(CorrectionRow.from_visit_id == visit.id, CorrectionRow.to_visit_id == visit.id))
        .order_by(CorrectionRow.id.desc())
    ).all()
    return tuple(
        Correction(
            *(row.image_id, file, eye_of(row.from_visit_id), eye_of(row.to_visit_id)),
            *(row.withdrawal, row.reason, row.corrector, row.created_at),
        )
        for row, file in rows
    )


def _visits(session: Session, eye: EyeRow) -> tuple[OtherVisit, ...]:
    visits = select(VisitRow).filter_by(eye_pk=eye.id).order_by(VisitRow.date.desc())
    return tuple(
        OtherVisit(eye.eye_id, eye.laterality, v.date, v.recommendation, v.state, v.urgency)
        for v in session.scalars(visits)
    )


def _fellow_eyes(session: Session, visit: VisitRow) -> tuple[OtherVisit, ...]:
    eye, fellows = visit.eye, []
    if (patient := eye.identity.patient) is None:
        return ()
    for other in eyes_of(session, eye.site, patient.id):
        if other is not eye and patient.is_same(other.identity.patient):
            visits = [v for v in _visits(session, other) if v.state is not State.EMPTY]
            fellows += sorted(visits, key=lambda v: v.date != visit.date)[:1]
    return tuple(fellows)
