"""DICOMweb's STOW-RS (PS3.18, section 10.5)."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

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
    | documented({413: "Past a limit.", 415: "Not multipart/related.", 422: "No instance."}),
}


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

    with service.queue.admit(Priority.BULK) as place:
        async with receive_instances(request, service.settings) as uploads:
            if not uploads:
                raise Refusal("missing_image", "The body holds no instance.")
            work = partial(
                store_instances, service, caller.site, caller.name, uploads, place, study
            )
            outcomes = await while_wanted(request, place, work)
    stored = sum(outcome.error is None for outcome in outcomes)
    return DicomJson(
        stow_answer(outcomes), 200 if stored == len(outcomes) else 202 if stored else 409
    )
