"""How each destination stands, for the metrics and for `doctor`."""

from collections.abc import Iterator

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.records.access.keys import sites
from app.records.results.outbox import Destination, OutboxRow, due
from app.records.tables import VisitRow
from app.screening.findings import Urgency
from app.screening.refusal import Refusal
from app.settings import Settings


def destinations(settings: Settings) -> Iterator[tuple[str, Destination]]:
    """Those that are configured, each with its site."""
    for destination in Destination:
        yield from ((site, destination) for site in getattr(settings, destination))


def require_known_sites(session: Session, settings: Settings) -> None:
    """A mistyped site would send nothing, and nothing would wait."""
    known = sorted({*sites(session), *(sender.site for sender in settings.dicom_senders)})
    for site, destination in destinations(settings):
        if site not in known and destination is not Destination.PACS:
            raise Refusal(
                "invalid_setting",
                f"RETINA_{destination.upper()} names the site {site!r}, but the sites are "
                f"{', '.join(known)}. To add one, first create a key for it.",
            )


def count_due(session: Session, site: str, to: Destination, settings: Settings) -> int:
    return session.scalar(select(func.count()).where(due(site, to, settings))) or 0


def failures(session: Session, site: str, to: Destination, settings: Settings) -> list[str]:
    """Why the documents that are due did not get through."""
    causes = select(OutboxRow.failure).where(due(site, to, settings)).distinct()
    return sorted(filter(None, session.scalars(causes)))


def count_held(session: Session, site: str, to: Destination, urgency: Urgency) -> int:
    held = select(func.count(OutboxRow.id)).filter_by(site=site, destination=to, held=urgency)
    return session.scalar(held) or 0


def held_visits(session: Session, site: str, to: Destination, urgency: Urgency) -> list[VisitRow]:
    held = select(OutboxRow.visit_id).filter_by(site=site, destination=to, held=urgency)
    return list(session.scalars(select(VisitRow).where(VisitRow.id.in_(held)).order_by("date")))
