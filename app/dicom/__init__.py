"""The DICOM doors: instances in, and reports back to the PACS."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from app.delivery.outbox import sending
from app.pipeline.service import Service


@contextmanager
def dicom_doors(service: Service) -> Iterator[None]:
    """Run the listener and the outbox, each only if it is configured."""
    with ExitStack() as running:
        if service.settings.pacs:
            from app.dicom.outbox import PacsOutbox

            running.enter_context(sending(service, PacsOutbox, list(service.settings.pacs)))
        if service.settings.dicom_port:
            from app.dicom.listener import listening

            running.enter_context(listening(service))
        yield
