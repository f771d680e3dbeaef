"""`doctor`'s look at the PACS and the record systems."""

from collections.abc import Iterator
from contextlib import closing

from sqlalchemy.orm import Session

from app.delivery import fhir_server, mllp
from app.delivery.outbox import NotStored, Unreachable
from app.records.database import Database, newest_schema
from app.records.results import owed
from app.records.results.outbox import Destination
from app.screening.findings import Urgency
from app.screening.refusal import Refusal
from app.settings import Settings

_HELD = (
    "A clinician signed an urgent referral, which may not be sent: the other eye is missing, the "
    "patient is unknown, or the visit was imported. Tell the site now."
)


def check(settings: Settings) -> str:
    if not (configured := list(owed.destinations(settings))):
        return "No PACS or record system is named, so nothing is sent."
    lines = [(True, fault) for site, to in configured for fault in _probe(settings, site, to)]
    with closing(Database(settings.database)) as records:
        if not records.is_missing and records.schema() == newest_schema():
            with records.reading() as session:
                owed.require_known_sites(session, settings)
                for site, to in configured:
                    lines += _standing(session, settings, site, to)
    said = "\n".join(line for _, line in lines) or "Nothing waits."
    if any(wrong for wrong, _ in lines):
        raise Refusal("undelivered", said)
    return said


def _probe(settings: Settings, site: str, to: Destination) -> Iterator[str]:
    try:
        if to is Destination.FHIR:
            fhir_server.probe(settings.fhir[site])
        elif to is Destination.HL7:
            mllp.probe(settings.hl7[site])
    except (Unreachable, NotStored) as error:
        yield f"{to.upper()} of {site}: {error}. Check RETINA_{to.upper()}."


def _standing(
    session: Session, settings: Settings, site: str, to: Destination
) -> Iterator[tuple[bool, str]]:
    """Each line, after whether it is a fault."""
    name, waiting = f"{to.upper()} of {site}", owed.count_due(session, site, to, settings)
    yield False, f"{name}: {waiting} waiting."
    for cause in owed.failures(session, site, to, settings):
        yield True, f"{name}: {cause}. Nothing is lost, and it is tried again each minute."
    if routine := owed.count_held(session, site, to, Urgency.ROUTINE):
        yield False, f"{name}: {routine} signed routine referrals may not be sent yet."
    if urgent := owed.held_visits(session, site, to, Urgency.URGENT):
        visits = ", ".join(f"{visit.eye.eye_id!r} on {visit.date}" for visit in urgent)
        yield True, f"{name}: {_HELD} See the patients of {visits}."
