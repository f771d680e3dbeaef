"""Rule 2 against the record: which stored eye an id means."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations

from sqlalchemy import Select, bindparam, exists, func, select, tuple_
from sqlalchemy.orm import Session

from app.records.locks import has_rival_writers, lock
from app.records.tables import EyeRow, ImageRow, VisitRow
from app.screening.identity import Identity, Patient, folded, implied_eyes, plain
from app.screening.refusal import Refusal
from app.screening.review import State

_IN_USE = exists().where(VisitRow.eye_pk == EyeRow.id, VisitRow.state != State.EMPTY)
"""Of an eye: one of its visits has an image that counts, or a clinician's word that stands."""
_OF_SITE = select(EyeRow, _IN_USE).where(EyeRow.site == bindparam("site"))
_WITH_KEY = _OF_SITE.where(EyeRow.eye_key == bindparam("key"))
_WITH_KEYS = _OF_SITE.where(EyeRow.eye_key.in_(bindparam("key")))
_OF_PATIENT = _OF_SITE.where(EyeRow.patient_key == bindparam("key"))


def find_eye(session: Session, site: str, eye_id: str) -> EyeRow | None:
    alike = _eyes(session, site, _WITH_KEY, folded(eye_id))
    return next(iter(_spelt(eye_id, alike, lambda eye: eye.eye_id)), None)


def eyes_of(session: Session, site: str, patient_id: str) -> list[EyeRow]:
    return _spelt(patient_id, list(_of_patients_like(session, site, patient_id)), _patient_of)


def identify(
    session: Session, site: str, stated: Identity, respelt: Collection[EyeRow] = ()
) -> tuple[EyeRow | None, Identity]:
    """The eye that is meant, if it is on record, and all that is then known of it.

    Refuses what contradicts the record. What is stored is never held against itself. An eye that
    is not in use stands in no other's way, and nor do those that are being `respelt`.
    """
    named = _uses(session, site, _WITH_KEY, folded(stated.resolve()))
    used = [eye for eye in named if named[eye]]
    spelt = (_spelt(stated.resolve(), eyes, lambda eye: eye.eye_id) for eyes in (used, list(named)))
    eye = next(chain(*spelt), None)
    if eye and named[eye] and _says_nothing_new(stated, eye):
        return eye, eye.identity.merge(stated)
    alike = _of_patients_like(session, site, stated.patient_id) if stated.patient_id else {}
    claiming = [each for each in alike if alike[each] and each not in respelt]
    stated = replace(stated, patient_id=_patients_spelling(claiming, stated.patient_id))
    if not stated.eye_id:
        eye = _one_of(_rivals(claiming, stated) or _rivals(alike, stated), eye)
    in_use = eye is not None and (named | alike)[eye]
    if not in_use and (others := [each for each in used if each not in respelt]):
        raise _other_case("eye_id", stated.resolve(), others[0].eye_id)
    before = eye.identity if eye else Identity(plain(stated.resolve()))
    known = _taken_on(session, eye, stated) if eye else before.merge(stated)
    _require_fitting_name(before, known)
    placed = in_use and before.patient_id and before.laterality
    if stated.eye_id and not placed:
        if known.patient_id and not stated.patient_id:
            claiming = eyes_in_use(session, site, known.patient_id)
        _require_no_rival(claiming, eye, known)
    return eye, known


def _one_of(rivals: Sequence[EyeRow], named: EyeRow | None) -> EyeRow | None:
    """The eye of a patient and side, of which `named` has the id that they imply."""
    if named in rivals or not rivals:
        return named
    if len(rivals) > 1:
        raise Refusal(
            "identity_conflict",
            "Several eyes on record have this patient and side. Give the eye_id.",
        )
    return rivals[0]


def _require_fitting_name(before: Identity, known: Identity) -> None:
    if known.misnamed and not before.misnamed:
        raise Refusal(
            "identity_conflict",
            f"The eye_id ends in {known.resolve()[-2:]}, but the side is {known.laterality}. "
            "Check which eye this is, then send the image again.",
        )


def _require_no_rival(theirs: Iterable[EyeRow], eye: EyeRow | None, known: Identity) -> None:
    if set(_rivals(theirs, known)) - {eye}:
        raise Refusal(
            "identity_conflict",
            f"This patient already has a {known.laterality} eye, under another eye_id. "
            "Give that one, or only the patient and the side.",
        )


def eyes_in_use(session: Session, site: str, patient_id: str) -> list[EyeRow]:
    """Of this patient id in any letter case."""
    return [eye for eye, used in _of_patients_like(session, site, patient_id).items() if used]


def blank_eyes(session: Session, site: str, patient_id: str) -> list[EyeRow]:
    """Of this patient id in any letter case."""
    return [eye for eye in _of_patients_like(session, site, patient_id) if is_blank(session, eye)]


def is_blank(session: Session, eye: EyeRow) -> bool:
    """All that a corrected slip leaves: it is not in use, and keeps no withdrawn image either."""
    images = select(ImageRow.id).join(VisitRow).where(VisitRow.eye_pk == EyeRow.id).exists()
    return bool(session.scalar(select(EyeRow.id).filter_by(id=eye.id).where(~_IN_USE, ~images)))


def lock_eye(
    session: Session, site: str, stated: Identity, respelt: Collection[EyeRow] = ()
) -> tuple[EyeRow | None, Identity]:
    """As `identify`, and the answer holds to the transaction's end."""
    eye, known = identify(session, site, stated, respelt)
    lock_patient(session, site, known)
    if has_rival_writers(session) and (eye is None or eye.identity != known):
        # No row can be locked for an id that is not yet taken.
        for name in sorted({folded(known.resolve()), folded(known.patient_id or known.resolve())}):
            lock(session, f"id {site} {name}")
        if eye:
            lock_patient(session, site, eye.identity)
        session.expire_all()
        eye, known = identify(session, site, stated, respelt)
    if eye is None:
        return None, known
    locking = select(EyeRow).filter_by(id=eye.id).with_for_update()
    if session.scalar(locking, execution_options={"populate_existing": True}) is None:
        return lock_eye(session, site, stated, respelt)
    return eye, _taken_on(session, eye, known)


def lock_patient(session: Session, site: str, eye: Identity) -> None:
    """Before the eye's own lock, since a change to one eye bears on its fellow's visits."""
    if eye.patient:
        lock(session, f"id {site} {folded(eye.patient.id)}")


def one_person(eyes: Sequence[EyeRow], advice: str) -> Patient | None:
    """All that is known of the eyes' patient. Refuses eyes that may be two people's."""
    patients = [patient for eye in eyes if (patient := eye.identity.patient)]
    if not all(one.is_same(other) for one, other in combinations(patients, 2)):
        raise Refusal(
            "identity_conflict",
            "Eyes with this patient_id differ in issuer or birth date, so they may be two "
            f"people's. {advice}: {', '.join(eye.eye_id for eye in eyes)}.",
        )
    issuer = next(filter(None, (patient.issuer for patient in patients)), None)
    born = next(filter(None, (patient.birth_date for patient in patients)), None)
    return Patient(patients[0].id, issuer, born) if patients else None


def collisions(session: Session) -> Iterator[tuple[str, str, list[str]]]:
    """Stored eyes that rule 2 would refuse: the site, what is wrong, and their ids."""
    patients = func.count(EyeRow.patient_id.distinct())
    for fault, shared, count in (
        ("eye ids that read alike", (EyeRow.eye_key,), func.count()),
        ("patient ids that read alike", (EyeRow.patient_key,), patients),
        ("one patient and side", (EyeRow.patient_id, EyeRow.laterality), func.count()),
    ):
        groups = select(EyeRow.site, *shared).where(_IN_USE)
        groups = groups.group_by(EyeRow.site, *shared).having(count > 1)
        for site, *values in session.execute(groups.order_by(EyeRow.site, *shared)).all():
            group = _OF_SITE.where(_IN_USE, tuple_(*shared) == tuple(values))
            eyes = [] if None in values else _eyes(session, site, group)
            issuers = [eye.issuer for eye in eyes]
            two_registers = None not in issuers and len(set(issuers)) == len(issuers)
            if eyes and not (len(shared) > 1 and two_registers):
                yield site, fault, [eye.eye_id for eye in eyes]
    ending = tuple_(func.substr(EyeRow.eye_key, func.length(EyeRow.eye_key) - 1), EyeRow.laterality)
    misnamed = select(EyeRow).where(_IN_USE, ending.in_([("-l", "right"), ("-r", "left")]))
    for eye in session.scalars(misnamed):
        yield eye.site, f"named for the other side, and declared {eye.laterality}", [eye.eye_id]


def _says_nothing_new(stated: Identity, eye: EyeRow) -> bool:
    return all(value in (None, getattr(eye, name)) for name, value in vars(stated).items())


def _taken_on(session: Session, eye: EyeRow, stated: Identity) -> Identity:
    """A blank eye keeps only its id against what contradicts it."""
    try:
        return eye.identity.merge(stated)
    except Refusal:
        if not is_blank(session, eye):
            raise
        return Identity(eye.eye_id).merge(stated)


def _eyes(
    session: Session, site: str, which: Select[EyeRow, bool], key: object = None
) -> list[EyeRow]:
    return list(_uses(session, site, which, key))


def _uses(
    session: Session, site: str, which: Select[EyeRow, bool], key: object = None
) -> dict[EyeRow, bool]:
    """Whether each eye is in use."""
    # Sorted here: asked to, a planner may walk the whole site in order.
    rows = session.execute(which, {"site": site, "key": key})
    return {row[0]: row[1] for row in sorted(rows, key=lambda row: row[0].id)}


def _of_patients_like(session: Session, site: str, patient_id: str) -> dict[EyeRow, bool]:
    keys = map(folded, implied_eyes(plain(patient_id)))
    implied = _uses(session, site, _WITH_KEYS, list(keys))
    unnamed = {e: used for e, used in implied.items() if not e.patient_id and e.identity.patient}
    return _uses(session, site, _OF_PATIENT, folded(patient_id)) | unnamed


def _patient_of(eye: EyeRow) -> str:
    return patient.id if (patient := eye.identity.patient) else ""


def _spelt(typed: str, alike: Sequence[EyeRow], name: Callable[[EyeRow], str]) -> list[EyeRow]:
    """The very spelling comes first, which keeps stored ids apart that collide."""
    for spelling in (typed, plain(typed)):
        if found := [eye for eye in alike if name(eye) == spelling]:
            return found
    others = [eye for eye in alike if plain(name(eye)) == plain(typed)]
    return [eye for eye in others if name(eye) == name(others[0])]


def _patients_spelling(alike: Sequence[EyeRow], typed: str | None) -> str | None:
    if typed is None:
        return None
    if same := _spelt(typed, alike, _patient_of):
        return _patient_of(same[0])
    if alike:
        raise _other_case("patient_id", typed, _patient_of(alike[0]))
    return plain(typed)


def _other_case(name: str, typed: str, stored: str) -> Refusal:
    return Refusal(
        "identity_conflict",
        f"The {name} {plain(typed)!r} differs only in letter case from {plain(stored)!r}, which "
        "is on record. If that is the one, send the image again with that spelling.",
    )


def _rivals(alike: Iterable[EyeRow], identity: Identity) -> list[EyeRow]:
    """Those of the same patient and side."""
    if not (identity.patient_id and identity.laterality):
        return []
    # Another birth date is a contradiction to refuse, not a reason to make another eye.
    patient = Patient(identity.patient_id, identity.issuer)
    implied = replace(identity, eye_id=None).resolve()
    return [
        eye
        for eye in _spelt(identity.patient_id, list(alike), _patient_of)
        if (eye.laterality is identity.laterality if eye.laterality else eye.eye_id == implied)
        and patient.is_same(eye.identity.patient)
    ]
