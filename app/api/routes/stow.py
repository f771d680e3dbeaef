"""DICOMweb's STOW-RS (PS3.18, section 10.5)."""

import re
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from python_multipart.multipart import parse_options_header

from app.api.access import Serving, Station
from app.api.multipart import receive_instances
from app.api.problems import documented
from app.api.queueing import while_wanted
from app.pipeline.submission import Priority
from app.screening.refusal import Refusal

router = APIRouter(tags=["screening"])


class DicomJson(JSONResponse):
    media_type = "application/dicom+json"


def _answer(meaning: str) -> dict[str, Any]:
    return {
        "description": meaning,
        "content": {DicomJson.media_type: {"schema": {"type": "object"}}},
    }


_BINARY = {"schema": {"type": "string", "format": "binary"}}
_ROUTE: dict[str, Any] = {
    "response_class": DicomJson,
    "openapi_extra": {"requestBody": {"required": True, "content": {"multipart/related": _BINARY}}},
    "responses": {
        200: _answer("Every instance was stored."),
        202: _answer("Some were stored."),
        409: _answer("None was stored."),
    }
    | documented(
        {
            400: "The body is malformed, or holds no instance.",
            406: "The sender does not accept DICOM JSON.",
            413: "Past a limit.",
            415: "Not multipart/related.",
        }
    ),
}
_NAMES_OF_OUR_ANSWER = (DicomJson.media_type, "application/json", "application/*", "*/*")
"""The most specific first. Older senders know it as application/json."""
_NO_INSTANCE = "malformed_request", "The body holds no instance."


@router.post("/dicom-web/studies", summary="Store and screen DICOM instances", **_ROUTE)
async def store(request: Request, caller: Station, service: Serving) -> DicomJson:
    """Needs a station key. The instances may be of any patients, eyes and studies."""
    return await store_in_study("", request, caller, service)


@router.post("/dicom-web/studies/{study}", summary="The same, for one study only", **_ROUTE)
async def store_in_study(
    study: str, request: Request, caller: Station, service: Serving
) -> DicomJson:
    """Needs a station key. An instance of another study is refused."""
    from app.dicom.storage import store_instances, stow_answer

    if not _accepts_json(",".join(request.headers.getlist("accept"))):
        raise HTTPException(406, f"The answer is {DicomJson.media_type}. Name it in Accept.")
    if request.headers.get("content-length") == "0":
        raise Refusal(*_NO_INSTANCE)
    with service.queue.admit(Priority.BULK) as place:
        async with receive_instances(request, service.settings) as uploads:
            if not uploads:
                raise Refusal(*_NO_INSTANCE)
            work = partial(
                store_instances,
                service,
                caller.site,
                caller.name,
                uploads,
                place,
                caller.clinic,
                study,
            )
            outcomes = await while_wanted(request, place, work)
    stored = sum(outcome.error is None for outcome in outcomes)
    return DicomJson(
        stow_answer(outcomes), 200 if stored == len(outcomes) else 202 if stored else 409
    )


def _accepts_json(accept: str) -> bool:
    """RFC 9110, section 12.5.1: the most specific range decides, and a weight of 0 refuses."""
    ranges = dict(parse_options_header(item) for item in (accept.lower() or "*/*").split(","))
    for name in _NAMES_OF_OUR_ANSWER:
        if (options := ranges.get(name.encode())) is not None:
            return not re.fullmatch(rb"0\.?0*", options.get(b"q", b"1"))
    return False
