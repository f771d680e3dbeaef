"""The queue of visits to grade without the machine's answer (rule 8)."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import Session, aliased

from app.records.access.audit import note_changed
from app.records.access.keys import Caller
from app.records.clinical_tables import BlindGradeRow, OpeningRow, SkipRow
from app.records.database import Database
from app.records.grades.blind_grades import grades_of
from app.records.images.filing import lock_visit
from app.records.tables import LOTS, BundleRow, EyeRow, ImageRow, VisitRow, draw_lot, now
from app.records.visits.outcomes import refresh_visit
from app.records.visits.reports import image_ids, site_visit, visit_report
from app.screening.assessment import Side
from app.screening.grade import CLINICIANS_TITLES, Grade
from app.screening.graders import disagreement
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import graded_positive

MAX_COUNTED = 1000


@dataclass(frozen=True)
class CaseImage:
    image_id: str
    width: int
    height: int


@dataclass(frozen=True)
class Question:
    title: str
    positive_means: str


@dataclass(frozen=True)
class Case:
    """A visit with no id, date, file name or result."""

    case_id: int
    laterality: Side | None
    images: tuple[CaseImage, ...]
    diseases: dict[str, Question]


def note_opening(database: Database, caller: Caller, eye_pk: int) -> None:
    """Call it before showing anyone what the machine made of an eye."""
    with database.reading() as session:
        if session.get(OpeningRow, (eye_pk, caller.name)):
            return
    with database.writing() as session:
        # The eye's lock comes first, or this could deadlock with a move that carries openings.
        if session.get(EyeRow, eye_pk, with_for_update=True):
            session.merge(OpeningRow(eye_pk=eye_pk, viewer=caller.name))


def note_showing(database: Database, caller: Caller, visit_id: int) -> None:
    """Call it before reading a visit's report for anyone: their review can then end its doubts."""
    with database.reading() as session:
        visit = site_visit(session, caller.site, visit_id)
        news = any(caller.name not in doubt.shown_to for doubt in visit.doubts or ())
    note_opening(database, caller, visit.eye_pk)
    if not news:
        return
    with database.writing() as session:
        lock_visit(session, visit := site_visit(session, caller.site, visit_id))
        shown = visit_report(session, visit).reasons
        visit.doubts = tuple(
            replace(doubt, shown_to=(*doubt.shown_to, caller.name))
            if doubt.reason in shown and caller.name not in doubt.shown_to
            else doubt
            for doubt in visit.doubts or ()
        )


def carry_openings(session: Session, source: EyeRow, destination: EyeRow) -> None:
    """Whoever saw the answer for an image is not blind to it under another eye."""
    for viewer in session.scalars(select(OpeningRow.viewer).filter_by(eye_pk=source.id)).all():
        session.merge(OpeningRow(eye_pk=destination.id, viewer=viewer))


def next_case(session: Session, caller: Caller) -> Case | None:
    """The same until it is graded or skipped. A skipped one comes back, hard as it may be."""
    skipped = SkipRow.visit_id == VisitRow.id, SkipRow.grader == caller.name
    queue = _waiting_for(caller).limit(1)
    fresh = queue.where(~exists().where(*skipped)).order_by(VisitRow.lot)
    # Each grade moves its grader to another place in the shuffle, so two who meet part again.
    own = select(func.max(BlindGradeRow.id)).filter_by(site=caller.site, grader=caller.name)
    start = zlib.crc32(f"{session.scalar(own)} {caller.name}".encode()) % LOTS
    visit = (
        session.scalar(fresh.where(VisitRow.lot >= start))
        or session.scalar(fresh.where(VisitRow.lot < start))
        or session.scalar(queue.where(*skipped).order_by(SkipRow.skipped_at))
    )
    if visit is None:
        return None
    images = session.scalars(
        select(ImageRow).filter_by(visit_id=visit.id, withdrawn_at=None).order_by(ImageRow.id)
    )
    diseases = session.get_one(BundleRow, visit.bundle_id).rulebook.diseases
    return Case(
        visit.id,
        visit.eye.identity.side,
        tuple(CaseImage(image.id, image.width, image.height) for image in images),
        {name: Question(d.title, d.positive_means) for name, d in diseases.items()},
    )


def count_cases(session: Session, caller: Caller) -> int:
    """Up to `MAX_COUNTED`."""
    waiting = _waiting_for(caller).with_only_columns(VisitRow.id).limit(MAX_COUNTED)
    return len(session.scalars(waiting).all())


def skip_case(session: Session, caller: Caller, case_id: int) -> None:
    lock_visit(session, visit := site_visit(session, caller.site, case_id))
    session.merge(SkipRow(visit_id=visit.id, grader=caller.name, skipped_at=now()))


def add_blind_grade(session: Session, caller: Caller, case_id: int, grade: Grade) -> None:
    """A colleague's grade of the same images stays beside it."""
    lock_visit(session, visit := site_visit(session, caller.site, case_id))
    alike = {
        row.grader: row.grade
        for row in grades_of(session, visit)
        if row.grade.gradable.keys() == grade.gradable.keys()
    }
    if visit.lot is None and caller.name in alike:
        raise Refusal("already_graded", "You have graded this visit. Go on to the next.")
    if not session.scalar(select(VisitRow.id).filter_by(id=visit.id).where(_unseen_by(caller))):
        raise Refusal(
            "not_blind", "You have opened this eye or sent its images, so you cannot grade it."
        )
    report = visit_report(session, visit)
    grade.check(report.scope.titles, image_ids(report))
    if not report.images:
        raise Refusal("visit_changed", "This visit has no image left. Go on to the next.")
    keep_blind_grade(session, visit, report, grade, caller.name)
    note_changed(session, caller.name, visit, "a blind grade of")
    titles = CLINICIANS_TITLES | report.titles
    doubts = graded_positive(grade, caller.name, titles)
    doubts += filter(None, [disagreement(alike | {caller.name: grade}, titles)])
    for doubt in doubts:
        visit.raise_doubt(doubt)
    if doubts:
        refresh_visit(session, visit)


def keep_blind_grade(
    session: Session, visit: VisitRow, report: Report, grade: Grade, grader: str
) -> None:
    [(camera, _)] = Counter(image.camera for image in report.images).most_common(1)
    session.add(
        BlindGradeRow(
            site=visit.site,
            visit_id=visit.id,
            grade=grade,
            machine={name: finding.label for name, finding in (report.consensus or {}).items()},
            camera=camera,
            grader=grader,
        )
    )
    visit.lot = None


def void_grades(session: Session, visit: VisitRow, image_id: str) -> None:
    """Void each grade that took in this image, and put the visit back in the queue."""
    for row in grades_of(session, visit):
        if image_id in row.grade.gradable:
            row.voided_at, visit.lot = now(), draw_lot()


def _waiting_for(caller: Caller) -> Select[VisitRow]:
    has_images = exists().where(ImageRow.visit_id == VisitRow.id, ImageRow.withdrawn_at.is_(None))
    ungraded = VisitRow.site == caller.site, VisitRow.lot.is_not(None)
    return select(VisitRow).where(*ungraded, has_images, _unseen_by(caller))


def _unseen_by(caller: Caller) -> ColumnElement[bool]:
    """A sender gets the machine's answer back, so sending an image opens the eye too."""
    opened = exists().where(OpeningRow.eye_pk == VisitRow.eye_pk, OpeningRow.viewer == caller.name)
    visit = aliased(VisitRow)
    sent = exists().where(
        visit.eye_pk == VisitRow.eye_pk,
        ImageRow.visit_id == visit.id,
        ImageRow.station == caller.name,
    )
    return ~opened & ~sent
