"""Results to a FHIR R4 server, by conditional update."""

import json
import logging

import httpx2

from app.delivery.outbox import NotStored, Unreachable
from app.delivery.results import ResultsOutbox
from app.exchange import fhir
from app.exchange.codes import Envelope
from app.records.results.outbox import Destination
from app.screening.dispatch import Dispatch
from app.settings import FhirServer

# It logs each request's address, which names a result.
logging.getLogger("httpx2").setLevel(logging.WARNING)


class FhirOutbox(ResultsOutbox):
    destination, log = Destination.FHIR, logging.getLogger("retina.fhir")

    @property
    def system(self) -> FhirServer:
        return self.service.settings.fhir[self.site]

    def _write(self, dispatch: Dispatch, envelope: Envelope) -> bytes:
        resource = fhir.dispatched_report(dispatch, envelope, self.system)
        return json.dumps(resource, ensure_ascii=False).encode()

    def _send(self, document: bytes) -> None:
        [identifier] = json.loads(document)["identifier"]
        query = {"identifier": f"{identifier['system']}|{identifier['value']}"}
        answer = _request(self.system, "PUT", query, document)
        if answer.status_code not in (200, 201, 204):
            raise NotStored(f"{self.system.place} answered {answer.status_code}")
        # A proxy's sign-in page also comes with a 200.
        if not ("location" in answer.headers or "etag" in answer.headers or _is_fhir(answer)):
            raise NotStored(f"{self.system.place} did not answer as a FHIR server does")


def probe(server: FhirServer) -> None:
    """The search that a conditional update makes. It writes nothing."""
    answer = _request(server, "GET", {"identifier": f"{fhir.RESULT_SYSTEM}|none"})
    # A token may be allowed to write and not to search.
    if answer.status_code != 403 and not (answer.is_success and _is_fhir(answer)):
        raise Unreachable(f"{server.place} answered {answer.status_code}, with no FHIR search")


def _request(
    server: FhirServer, method: str, query: dict[str, str], content: bytes | None = None
) -> httpx2.Response:
    headers = {"Accept": fhir.MEDIA_TYPE, "Content-Type": f"{fhir.MEDIA_TYPE}; charset=utf-8"}
    if server.token_file:
        try:
            headers["Authorization"] = f"Bearer {server.token_file.read_text().strip()}"
        except OSError as error:
            raise Unreachable(f"the token_file {server.token_file}: {error.strerror}") from None
    url = f"{str(server.url).rstrip('/')}/DiagnosticReport"
    try:
        return httpx2.request(
            method, url, params=query, content=content, headers=headers, timeout=server.timeout
        )
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise Unreachable(f"{server.place} cannot be reached: {error}") from None
    except httpx2.HTTPError as error:
        raise NotStored(f"{server.place} gave no answer: {type(error).__name__}") from None


def _is_fhir(answer: httpx2.Response) -> bool:
    return "json" in answer.headers.get("content-type", "") and b'"resourceType"' in answer.content
