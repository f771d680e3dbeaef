"""Results to an HL7 v2 listener, over MLLP."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, open_hl7_connection

from app.delivery.outbox import NotStored, Unreachable
from app.delivery.results import ResultsOutbox
from app.exchange.codes import Envelope
from app.exchange.oru import result_message
from app.records.results.outbox import Destination
from app.screening.dispatch import Dispatch
from app.settings import Hl7Listener

_ACCEPTED, _REFUSED = ("AA", "CA"), ("AE", "AR", "CE", "CR")


class Hl7Outbox(ResultsOutbox):
    destination, log = Destination.HL7, logging.getLogger("retina.hl7")

    @property
    def system(self) -> Hl7Listener:
        return self.service.settings.hl7[self.site]

    def _write(self, dispatch: Dispatch, envelope: Envelope) -> bytes:
        return result_message(dispatch, envelope, self.system).encode()

    def _send(self, document: bytes) -> None:
        place = self.system.place
        try:
            answer = asyncio.run(_exchange(self.system, document))
            # Its own text may be in any character set, and may name the patient.
            acknowledgement = hl7.parse(answer.decode("latin-1").replace("\n", "\r"))
            code, answered = acknowledgement["MSA.1"], acknowledgement["MSA.2"]
        except (OSError, EOFError):
            raise NotStored(f"{place} gave no acknowledgement") from None
        except (InvalidBlockError, hl7.HL7Exception, LookupError, ValueError):
            raise NotStored(f"{place} answered with no HL7 acknowledgement") from None
        if code not in _ACCEPTED:
            raise NotStored(f"{place} answered {code if code in _REFUSED else 'an unknown code'}")
        if answered != hl7.parse(document.decode())["MSH.10"]:
            raise NotStored(f"{place} acknowledged another message")


def probe(listener: Hl7Listener) -> None:
    """Connects, and sends nothing."""

    async def connect() -> None:
        async with _connection(listener):
            pass

    asyncio.run(connect())


async def _exchange(listener: Hl7Listener, document: bytes) -> bytes:
    async with _connection(listener) as (reader, writer), asyncio.timeout(listener.timeout):
        writer.writeblock(document)
        await writer.drain()
        return bytes(await reader.readblock())


@asynccontextmanager
async def _connection(to: Hl7Listener) -> AsyncIterator[tuple[HL7StreamReader, HL7StreamWriter]]:
    try:
        reader, writer = await asyncio.wait_for(open_hl7_connection(to.host, to.port), to.timeout)
    except OSError as error:
        raise Unreachable(f"{to.place} cannot be reached: {error.strerror or 'timeout'}") from None
    with closing(writer):
        yield reader, writer
