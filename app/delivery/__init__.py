"""Results out: the outbox's rounds, and the record systems that it sends to."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from app.delivery.outbox import sending
from app.pipeline.service import Service
from app.records.results.owed import require_known_sites


@contextmanager
def record_systems(service: Service) -> Iterator[None]:
    """Run an outbox for each one that is configured."""
    settings = service.settings
    with service.database.reading() as session:
        require_known_sites(session, settings)
    with ExitStack() as running:
        if settings.fhir:
            from app.delivery.fhir_server import FhirOutbox

            running.enter_context(sending(service, FhirOutbox, list(settings.fhir)))
        if settings.hl7:
            from app.delivery.mllp import Hl7Outbox

            running.enter_context(sending(service, Hl7Outbox, list(settings.hl7)))
        yield
