"""Erasing an eye or a patient for good."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, delete, or_, select, update
from sqlalchemy.orm import Session

from app.records.access.audit import ERASED, Action, AuditRow, forget
from app.records.access.keys import Caller
from app.records.backup import discard_unfinished_restores
from app.records.clinical_tables import CorrectionRow
from app.records.database import Database
from app.records.erased import Erased, instance_of
from app.records.images.originals import discard_strays, discard_unused
from app.records.images.store import ImageStore, file_name
from app.records.results.dispatches import hand_over
from app.records.results.outbox import OutboxRow, SourceRow, same_patient
from app.records.tables import EyeRow, ImageRow, InstanceRow, VisitRow
from app.records.visits.eyes import blank_eyes, eyes_of, find_eye, lock_patient, one_person
from app.records.visits.outcomes import refresh_eye
from app.screening.identity import Identity, Patient, folded, implied_eyes
from app.screening.refusal import Refusal
from app.screening.review import State


@dataclass(frozen=True)
class ErasedEye:
    eye_id: str
    visits: int
    images: int
    moved_away: tuple[str, ...]
    """Images that a clinician moved to another eye. They are kept, and their files unchanged."""


def erase(
    database: Database, store: ImageStore, data_dir: Path, admin: Caller, whom: Identity
) -> list[ErasedEye]:
    """Erase the eye that `whom` names, or else the patient. One that fails can be asked for again.

    So files go before the rows are committed, and an id that is already erased is no error.
    """
    with database.writing() as session:
        memory = Erased.for_writing(session, admin.site)
        eyes = _lock_eyes(session, admin.site, whom)
        if not eyes and not memory.knows(_name(whom)):
            raise Refusal("not_found", "This site has no such eye or patient.")
        one_person(eyes, "Erase each by its eye_id")
        if whom.patient_id:
            eyes = list(dict.fromkeys([*eyes, *blank_eyes(session, admin.site, whom.patient_id)]))
        misspelt = not eyes and _is_spelt_otherwise(session, admin.site, whom)
        theirs = VisitRow.eye_pk.in_([eye.id for eye in eyes])
        originals = set(session.scalars(select(ImageRow.sha256).join(VisitRow).where(theirs)))
        names = {name for eye in eyes for name in _names(eye, whom)}
        patients = {patient for eye in eyes if (patient := eye.identity.patient)}
        hand_over(session, eyes)
        _drop_former_series(session, theirs, patients)
        erased = [_erase_eye(session, memory, eye, theirs, whom) for eye in eyes]
        for patient in patients:
            _refresh_fellows(session, admin.site, patient.id)
        if whom.patient_id:
            names |= {whom.patient_id, *implied_eyes(whom.patient_id)}
            memory.remember(names, ())
        gone = list(filter(memory.is_gone, names))
        forget(session, memory, [eye.eye_id for eye in erased], gone)
        for eye in erased:
            counts = f"visits: {eye.visits}, images: {eye.images}"
            _audit(session, admin, Action.ERASED, memory.hash(eye.eye_id), counts)
        discard_unused(session, store, originals)
    discard_strays(database, store)
    discard_unfinished_restores(data_dir)
    if not database.wipe_old_copies():
        raise Refusal(
            "erasure_unfinished",
            "The records are erased, but the database's files still hold copies: a long read, such "
            "as a backup, is under way, or the disk is full. Ask again until the answer is 200.",
        )
    if misspelt:
        raise Refusal("not_found", "This site has that id only in another letter case.")
    return erased


def lift(session: Session, admin: Caller, whom: Identity) -> None:
    """Take an erased eye's or patient's pictures again."""
    memory = Erased.at(session, admin.site)
    if memory is None or not memory.knows(_name(whom)):
        raise Refusal("not_found", "This site has erased no such eye or patient.")
    memory.lift(_name(whom))
    what = "the refusal of erased pictures lifted"
    _audit(session, admin, Action.CHANGED, memory.hash(_name(whom)), what)


def _name(whom: Identity) -> str:
    return whom.eye_id or whom.patient_id or ""


def _is_spelt_otherwise(session: Session, site: str, whom: Identity) -> bool:
    """The memory ignores letter case, so it alone cannot tell a repeat from a slip."""
    key = EyeRow.eye_key if whom.eye_id else EyeRow.patient_key
    alike = select(EyeRow.id).where(EyeRow.site == site, key == folded(_name(whom)))
    return session.scalar(alike.limit(1)) is not None


def _names(eye: EyeRow, whom: Identity) -> list[str]:
    return [name for name in (eye.eye_id, eye.patient_id or whom.patient_id) if name]


def _lock_eyes(session: Session, site: str, whom: Identity) -> Sequence[EyeRow]:
    name = _name(whom)
    eyes = [find_eye(session, site, name)] if whom.eye_id else eyes_of(session, site, name)
    for eye in filter(None, eyes):
        lock_patient(session, site, eye.identity)
    matching = select(EyeRow).where(EyeRow.id.in_([eye.id for eye in eyes if eye]))
    return session.scalars(matching.order_by(EyeRow.eye_id).with_for_update()).all()


def _erase_eye(
    session: Session, memory: Erased, eye: EyeRow, theirs: ColumnElement[bool], whom: Identity
) -> ErasedEye:
    visits = session.scalars(select(VisitRow.id).filter_by(eye_pk=eye.id)).all()
    images = session.scalars(select(ImageRow.id).where(ImageRow.visit_id.in_(visits))).all()
    digests = session.scalars(select(InstanceRow.digest).where(InstanceRow.image_id.in_(images)))
    instances = [instance_of(digest, eye.patient_id) for digest in digests]
    memory.remember(_names(eye, whom), [*images, *instances])
    erased = ErasedEye(
        eye.eye_id, len(visits), len(images), _strip_moved_images(session, visits, theirs)
    )
    # The foreign keys take every row that hangs on the eye.
    session.execute(delete(EyeRow).filter_by(id=eye.id))
    return erased


def _drop_former_series(
    session: Session, theirs: ColumnElement[bool], patients: Collection[Patient]
) -> None:
    """A visit that their images were moved out of may keep their header or id in the outbox."""
    images = select(ImageRow.id).join(VisitRow).where(theirs)
    studies = set(
        session.scalars(select(SourceRow.study_uid).where(SourceRow.image_id.in_(images)))
    )
    former = select(CorrectionRow.from_visit_id).where(CorrectionRow.image_id.in_(images))
    rows = select(OutboxRow, VisitRow).join(VisitRow).where(VisitRow.id.in_(former), ~theirs)
    for row, visit in session.execute(rows).all():
        named = row.header.patient if row.header else row.patient
        astray = named and not named.is_same(visit.eye.identity.patient)
        if (astray and any(patient.is_same(named) for patient in patients)) or (
            visit.state is State.EMPTY and row.study_uid in studies
        ):
            session.delete(row)


def _refresh_fellows(session: Session, site: str, patient_id: str) -> None:
    for eye in eyes_of(session, site, patient_id):
        refresh_eye(session, eye)


def _audit(session: Session, admin: Caller, action: Action, hashed: str, what: str) -> None:
    who = {"site": admin.site, "who": admin.name, "key_id": admin.key_id}
    session.add(AuditRow(**who, action=action, eye_id=hashed, what=what))


def _strip_moved_images(
    session: Session, visits: Sequence[int], theirs: ColumnElement[bool]
) -> tuple[str, ...]:
    """An image that passed through these visits is another's, but its rows may name this one."""
    passed = or_(CorrectionRow.from_visit_id.in_(visits), CorrectionRow.to_visit_id.in_(visits))
    session.execute(update(CorrectionRow).where(passed).values(reason=ERASED))
    moved = ImageRow.id.in_(select(CorrectionRow.image_id).where(passed))
    images = session.scalars(select(ImageRow).join(VisitRow).where(moved, ~theirs)).all()
    for image in images:
        image.file = file_name(image.id, image.media_type)
        for source in session.scalars(select(SourceRow).filter_by(image_id=image.id)).all():
            if not same_patient(source.header, image.visit.eye):
                session.delete(source)
    return tuple(sorted(image.id for image in images))
