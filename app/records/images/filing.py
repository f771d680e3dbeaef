"""Putting an image on record, under rule 6."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session

from app.imaging.decode import FileFacts
from app.records.appending import append
from app.records.results.dispatches import hand_over
from app.records.results.outbox import add_source, note_change
from app.records.tables import (
    STALE,
    BundleRow,
    EyeRow,
    ImageRow,
    InstanceRow,
    ResultRow,
    RevisionRow,
    VisitRow,
    draw_lot,
)
from app.records.visits.eyes import eyes_of, lock_eye, lock_patient
from app.records.visits.outcomes import refresh_eye, refresh_visit
from app.records.visits.reports import visit_report
from app.screening.assessment import Assessment
from app.screening.dates import Moment
from app.screening.header import Header
from app.screening.identity import Identity
from app.screening.image import Reason, image_id_of
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import State
from app.screening.rulebook import Rulebook
from app.screening.surroundings import Origin

_VISIT = select(VisitRow).filter_by(eye_pk=bindparam("eye"), date=bindparam("day"))
_KNOWN_BUNDLE = select(BundleRow.id).filter_by(id=bindparam("bundle"))
_WITHOUT_RESULT = select(ImageRow.id, ImageRow.sha256).where(
    ImageRow.visit_id == bindparam("visit"),
    ImageRow.withdrawn_at.is_(None),
    ~exists().where(ResultRow.image_id == ImageRow.id, ResultRow.bundle_id == bindparam("bundle")),
)


@dataclass(frozen=True)
class Entry:
    """An image, and where it is to go."""

    site: str
    station: str
    identity: Identity
    date: date
    captured_at: Moment | None
    received_at: datetime
    file: str
    facts: FileFacts
    image_id: str
    study: Header | None
    """Of a DICOM file whose study is to get reports."""
    origin: Origin
    clinic: str | None = None
    photographer: str | None = None

    @property
    def instance(self) -> str | None:
        """The digest of a DICOM file's SOP Instance UID."""
        uid = self.facts.header["SOPInstanceUID"] if self.facts.header else None
        return image_id_of(self.site, f"instance {uid}") if uid else None


@dataclass(frozen=True)
class Filing:
    image: ImageRow
    duplicate: bool
    before: Report | None
    """The visit's report without the image, if there was a visit."""
    after: Report


class Unscreened(Exception):
    """The visit holds images that the bundle must screen before it can judge the visit."""

    def __init__(self, originals: dict[str, str]) -> None:
        super().__init__()
        self.originals = originals
        """Each image's address in the store, by its id."""


def file_image(
    session: Session,
    entry: Entry,
    eye: EyeRow,
    sha256: str,
    rulebook: Rulebook,
    outcomes: Mapping[str, Assessment | Refusal],
) -> Filing:
    """Add a new picture to its visit.

    `outcomes` is what the rulebook's bundle made of this image, and of any others, by image id.
    """
    if entry.facts.header:
        eye.patient_name = entry.facts.header.patient_name or eye.patient_name
    visit = session.scalar(_VISIT, {"eye": eye.id, "day": entry.date})
    before = visit_report(session, visit) if visit else None
    visit = visit or _new_visit(eye, entry.date, entry.origin)
    number = visit.next_image_number()
    _reopen(session, visit, rulebook, entry.origin)
    image = ImageRow(
        id=entry.image_id,
        site=entry.site,
        number=number,
        visit=visit,
        file=entry.file,
        captured_at=entry.captured_at.isoformat() if entry.captured_at else None,
        station=entry.station,
        clinic=entry.clinic,
        photographer=entry.photographer,
        received_at=entry.received_at,
    )
    set_original(image, entry, sha256)
    session.add(image)
    session.flush()
    _add_origin(session, entry)
    add_results(session, visit, outcomes)
    return Filing(image, False, before, refresh_visit(session, visit))


def file_repeat(session: Session, entry: Entry, image: ImageRow) -> Filing:
    if _add_origin(session, entry):
        note_change(session, image.visit)
    report = visit_report(session, image.visit)
    return Filing(image, True, report, report)


def set_original(image: ImageRow, entry: Entry, sha256: str) -> None:
    image.sha256, image.media_type = sha256, entry.facts.media_type
    image.width, image.height = entry.facts.size


def _add_origin(session: Session, entry: Entry) -> bool:
    """Whether a study is news."""
    if entry.instance:
        session.merge(InstanceRow(digest=entry.instance, image_id=entry.image_id))
    return add_source(session, entry.image_id, entry.study)


def claim_eye(
    session: Session, site: str, identity: Identity, respelt: Collection[EyeRow] = ()
) -> EyeRow:
    """Lock the eye, making it if it is new, and add what `identity` knows of it."""
    eye, known = lock_eye(session, site, identity, respelt)
    former_eyes = []
    if eye and (former := eye.identity.patient) and not former.is_same(known.patient):
        former_eyes = eyes_of(session, site, former.id)
        hand_over(session, [eye])
    news = eye and (known.laterality, known.patient) != (eye.laterality, eye.identity.patient)
    eye = eye or EyeRow(site=site, eye_id=known.eye_id)
    eye.patient_id, eye.laterality = known.patient_id, known.laterality
    eye.issuer, eye.birth_date = known.issuer, known.birth_date
    session.add(eye)
    session.flush()
    if news:
        for each in former_eyes or [eye]:
            refresh_eye(session, each)
    return eye


def lock_visit(session: Session, visit: VisitRow) -> None:
    """Lock the visit's eye, and read both again."""
    lock_patient(session, visit.site, visit.eye.identity)
    session.refresh(visit.eye, with_for_update=True)
    session.refresh(visit)


def open_visit(
    session: Session, eye: EyeRow, day: date, rulebook: Rulebook, origin: Origin
) -> VisitRow:
    """The eye's visit on that day, in a revision that the rulebook's bundle judges.

    `origin` is that of the image that joins it. One upload makes a visit no longer history.
    No one has graded that image here, so the visit joins the queue for blind grading.
    """
    visit = session.scalar(_VISIT, {"eye": eye.id, "day": day}) or _new_visit(eye, day, origin)
    _reopen(session, visit, rulebook, origin)
    return visit


def _new_visit(eye: EyeRow, day: date, origin: Origin) -> VisitRow:
    return VisitRow(
        site=eye.site,
        eye=eye,
        date=day,
        revision=0,
        last_image_number=0,
        recommendation=Recommendation.RETAKE,
        priority=STALE,
        state=State.RETAKE,
        concerning=False,
        origin=origin,
    )


def _reopen(session: Session, visit: VisitRow, rulebook: Rulebook, origin: Origin) -> None:
    if origin is Origin.UPLOAD:
        visit.origin = origin
    if visit.lot is None:
        visit.lot = draw_lot()
    if visit.bundle_id != rulebook.bundle_id:
        if not session.scalar(_KNOWN_BUNDLE, {"bundle": rulebook.bundle_id}):
            session.add(BundleRow(id=rulebook.bundle_id, rulebook=rulebook))
            session.flush()
        visit.bundle_id, visit.revision = rulebook.bundle_id, visit.revision + 1
        session.add(visit)
        session.flush()
        append(
            session,
            RevisionRow,
            visit_id=visit.id,
            number=visit.revision,
            bundle_id=visit.bundle_id,
        )


def add_results(
    session: Session, visit: VisitRow, outcomes: Mapping[str, Assessment | Refusal]
) -> None:
    """Give every image of the visit a result from the visit's bundle, or raise `Unscreened`."""
    lacking = session.execute(_WITHOUT_RESULT, {"visit": visit.id, "bundle": visit.bundle_id}).all()
    if unscreened := {image.id: image.sha256 for image in lacking if image.id not in outcomes}:
        raise Unscreened(unscreened)
    for image in lacking:
        add = partial(append, session, ResultRow, image_id=image.id, bundle_id=visit.bundle_id)
        if isinstance(outcome := outcomes[image.id], Refusal):
            add(refusal=Reason(outcome.code, outcome.message), maps={})
        else:
            add(assessment=replace(outcome, maps={}), maps=outcome.maps)
