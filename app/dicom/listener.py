"""C-STORE and C-ECHO, for the senders that the settings list."""

import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from socketserver import BaseServer
from threading import Thread
from typing import Any, cast

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from app.dicom.entity import application_entity
from app.dicom.storage import OUT_OF_RESOURCES, log, store_instances
from app.imaging.dicom_pixels import TRANSFER_SYNTAXES
from app.pipeline.failures import anonymous_traceback
from app.pipeline.service import Service
from app.pipeline.submission import Place, Priority, Upload
from app.screening.refusal import Refusal
from app.settings import Sender, Settings

SOP_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.EncapsulatedPDFStorage,
)
MAX_ASSOCIATIONS = 8
"""Each holds one instance in memory while it arrives."""
_COMMENT_LENGTH = 64
_PDU_BYTES = 2**17
_POLL_SECONDS = 0.01
_PREAMBLE = bytes(128) + b"DICM"
_FRAMING = 1.02, 2**20
"""What a message may take beyond its instance: a share for PDU headers, and a command."""
_UNKNOWN_CALLER = (1, 1, 3)
"""Rejected for good, by the user: calling AE title not recognised (PS3.8 table 9-21)."""


@contextmanager
def listening(service: Service) -> Iterator[None]:
    """On leaving, the instances in hand are stored and acknowledged first."""
    settings, door = service.settings, _Door(service)
    entity = application_entity(settings)
    entity.require_called_aet, entity.maximum_associations = True, MAX_ASSOCIATIONS
    entity.maximum_pdu_size = _PDU_BYTES
    entity.add_supported_context(Verification)
    for sop_class in SOP_CLASSES:
        entity.add_supported_context(sop_class, list(TRANSFER_SYNTAXES))
    handlers: list[Any] = [(evt.EVT_REQUESTED, door.admit), (evt.EVT_C_STORE, door.store)]
    handlers += [(evt.EVT_REJECTED, door.rejected), (evt.EVT_CONN_CLOSE, door.closed)]
    handlers += [(evt.EVT_CONN_OPEN, _read_in_large_pieces)]
    address = settings.dicom_host, settings.dicom_port or 0
    try:
        server = entity.make_server(
            address, evt_handlers=handlers, server_class=_Server, settings=settings
        )
    except OSError as error:
        raise OSError(f"Cannot listen for DICOM on port {address[1]}: {error.strerror}.") from None
    Thread(target=server.serve_forever, args=(0.1,), name="dicom", daemon=True).start()
    log.info("Listening for DICOM as %s on %s:%d", entity.ae_title, *address)
    try:
        yield
    finally:
        door.open = False
        # pynetdicom's own shutdown() works only on servers that it started itself.
        BaseServer.shutdown(server)
        server.server_close()
        door.finish(entity)


class _Door:
    def __init__(self, service: Service) -> None:
        self.service, self.open = service, True
        self._in_hand: dict[object, Place] = {}
        """By association."""

    def admit(self, event: evt.Event) -> None:
        if self._sender(event) is None:
            self.rejected(event)
            event.assoc.acse.send_reject(*_UNKNOWN_CALLER)
            event.assoc.kill()
            return
        # A sender lists first the syntax that it holds, and pynetdicom would go by our order.
        request: Any = event.assoc.requestor.primitive
        for context in request.presentation_context_definition_list:
            if context.abstract_syntax in SOP_CLASSES:
                readable = [s for s in context.transfer_syntax if s in TRANSFER_SYNTAXES]
                context.transfer_syntax = readable[:1] or context.transfer_syntax

    def rejected(self, event: evt.Event) -> None:
        request: Any = event.assoc.requestor.primitive
        titles = request.calling_ae_title, event.assoc.requestor.address, request.called_ae_title
        log.warning("Turned away %r at %s, which called %r", *titles)

    def closed(self, event: evt.Event) -> None:
        if place := self._in_hand.get(event.assoc):
            self.service.queue.abandon(place)

    def store(self, event: evt.Event) -> Dataset:
        try:
            with self.service.queue.admit(Priority.BULK) as place, _polling_slowly(event):
                self._in_hand[event.assoc] = place
                return self._store(event, place)
        except Refusal as refusal:
            return _status(OUT_OF_RESOURCES, refusal.message)
        except Exception as error:
            log.error("A C-STORE failed:\n%s", anonymous_traceback(error))
            return _status(OUT_OF_RESOURCES, "The instance was not stored. Send it again.")
        finally:
            self._in_hand.pop(event.assoc, None)

    def _store(self, event: evt.Event, place: Place) -> Dataset:
        service, sender = self.service, self._sender(event)
        if not self.open or sender is None:
            return _status(OUT_OF_RESOURCES, "The service is stopping. Send it again.")
        # It waits for its turn on disk, as an upload does.
        with tempfile.TemporaryFile(dir=service.settings.data_dir) as file:
            file.write(_PREAMBLE + encode_file_meta(event.file_meta))
            with cast(BytesIO, event.request.DataSet) as dataset:  # type: ignore[union-attr]
                file.write(dataset.getvalue())
            name, uploads = f"dicom:{sender.ae_title}", [Upload.of_file("", file)]
            [outcome] = store_instances(service, sender.site, name, uploads, place, sender.clinic)
        error = outcome.error
        return _status(outcome.status, f"{error.code}: {error.message}" if error else "")

    def finish(self, entity: Any) -> None:
        while self._in_hand:
            time.sleep(0.05)
        # Time for the last answers to leave, and for their senders to hang up.
        deadline = time.monotonic() + 2
        while entity.active_associations and time.monotonic() < deadline:
            time.sleep(0.05)
        entity.shutdown()

    def _sender(self, event: evt.Event) -> Sender | None:
        request: Any = event.assoc.requestor.primitive
        senders = self.service.settings.senders_at(event.assoc.requestor.address)
        return next((s for s in senders if s.ae_title == request.calling_ae_title.strip()), None)


def _status(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status = code
    if comment:
        plain = comment.encode("ascii", "replace").decode().replace("\\", "/")
        status.ErrorComment = plain[:_COMMENT_LENGTH]
    return status


@contextmanager
def _polling_slowly(event: evt.Event) -> Iterator[None]:
    """pynetdicom looks at its socket every millisecond, even while the sender awaits an answer."""
    network = event.assoc.dul
    usual, network._run_loop_delay = network._run_loop_delay, _POLL_SECONDS
    try:
        yield
    finally:
        network._run_loop_delay = usual


def _read_in_large_pieces(event: evt.Event) -> None:
    """pynetdicom asks its socket for 4 KB at a time: 3,000 calls for an Optos image."""
    transport: Any = event.assoc.dul.socket

    def receive(size: int) -> bytearray:
        data = bytearray()
        while len(data) < size and (
            more := transport.socket.recv(min(size - len(data), _PDU_BYTES))
        ):
            data += more
        return data

    transport.recv = receive


class _Server(ThreadedAssociationServer):
    """pynetdicom reads a message of any size, from anyone, before it asks whom it is from."""

    def __init__(self, *arguments: Any, settings: Settings, **options: Any) -> None:
        self._settings = settings
        super().__init__(*arguments, **options)

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        plain, address = super().get_request()
        metered = _Metered(fileno=plain.detach())
        metered.limit = int(self._settings.max_image_bytes * _FRAMING[0]) + _FRAMING[1]
        metered.settimeout(self._settings.upload_timeout)
        return metered, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not (listed := bool(self._settings.senders_at(client_address[0]))):
            log.warning("Turned away %s: no DICOM sender has that address", client_address[0])
        return listed


class _Metered(socket.socket):
    """Fails once more than `limit` bytes have come in with no answer between them."""

    limit = _unanswered = 0

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data = super().recv(size, flags)
        self._unanswered += len(data)
        if self._unanswered > self.limit:
            log.warning("A DICOM sender was cut off: file_too_large")
            raise OSError("too large")
        return data

    def send(self, data: Any, flags: int = 0, /) -> int:
        self._unanswered = 0
        return super().send(data, flags)
