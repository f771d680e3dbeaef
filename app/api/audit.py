"""The audit log: one entry for each request by a known caller, whatever its route."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access import Serving, requires
from app.api.problems import documented
from app.pipeline.submission import printable
from app.records.access.audit import Action, AuditEntry, AuditRow, add_entry, read_audit
from app.records.access.keys import Caller
from app.records.database import Database
from app.records.visits.eyes import find_eye
from app.records.visits.reports import find_image
from app.screening.identity import MAX_ID_LENGTH, id_as_typed, parse_id
from app.screening.roles import Role

router = APIRouter(tags=["operations"])

_SHOWN = ("application/json", "text/html", "image/")
"""An answer of any other type is made to be taken away."""
_MAX_TARGET_LENGTH = 4000


@router.get(
    "/v1/audit", summary="Read the audit log", responses=documented({422: "A parameter is wrong."})
)
def audit(
    caller: Annotated[Caller, Depends(requires(Role.ADMIN))],
    service: Serving,
    eye_id: str = "",
    who: Annotated[str, Query(description="A key's name, or `dicom:` and an AE title.")] = "",
    action: Action | None = None,
    before: Annotated[int | None, Query(ge=1, lt=2**53, description="An entry's id.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[AuditEntry]:
    """Needs an admin key. Gives the site's entries, newest first."""
    typed, equal = id_as_typed("eye_id", eye_id), {"who": parse_id("who", who), "action": action}
    with service.database.reading() as session:
        eye = find_eye(session, caller.site, typed or "")
        return read_audit(
            session, caller.site, limit, before, eye.eye_id if eye else typed, **equal
        )


class Auditing:
    """Writes the entry before the answer starts, so nothing is shown that is not on record."""

    def __init__(self, app: ASGIApp, database: Database) -> None:
        self.app, self.database = app, database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_audited(message: Message) -> None:
            if message["type"] == "http.response.start" and _is_audited(scope, message):
                await run_in_threadpool(self._record, scope, message)
            await send(message)

        await self.app(scope, receive, send_audited)

    def _record(self, scope: Scope, answer: Message) -> None:
        caller: Caller = scope["state"]["caller"]
        named = {name: printable(str(value)) for name, value in scope["path_params"].items()}
        # An erasure finds its entries by this column, so a patient's id stands in for their eyes'.
        eye_id = named.get("eye_id", named.get("patient_id", "")).strip()[:MAX_ID_LENGTH]
        image_id = None
        with self.database.writing() as session:
            if image := find_image(session, caller.site, named.get("image_id", "")):
                eye_id, image_id = image.visit.eye.eye_id, image.id
            elif eye_id and (eye := find_eye(session, caller.site, eye_id)):
                eye_id = eye.eye_id
            for each in scope["state"].get("eye_ids") or [eye_id or None]:
                row = AuditRow(site=caller.site, who=caller.name, key_id=caller.key_id)
                row.action, row.status = _action(scope, answer), answer["status"]
                row.what, row.eye_id, row.image_id = _request_line(scope), each, image_id
                add_entry(session, row)


def _is_audited(scope: Scope, answer: Message) -> bool:
    # Metrics name no one, and are read every few seconds.
    scrape = scope["path"].endswith("/metrics") and not scope.get("path_params")
    # A 5xx answer shows nothing, and a service that is overloaded must not pay a write for each.
    quiet = answer["status"] >= 500 or (scrape and answer["status"] == 200)
    return "caller" in scope.get("state", {}) and not quiet


def _action(scope: Scope, answer: Message) -> Action:
    if answer["status"] >= 400:
        return Action.REFUSED
    if scope["method"] not in ("GET", "HEAD"):
        return Action.SENT if scope["state"].get("uploading") else Action.CHANGED
    headers = Headers(raw=answer["headers"])
    download = headers.get("content-disposition", "").startswith("attachment")
    shown = headers.get("content-type", _SHOWN[0]).startswith(_SHOWN)
    return Action.READ if shown and not download else Action.EXPORTED


def _request_line(scope: Scope) -> str:
    query = quote(scope["query_string"], safe="%&=+:/")
    target = printable(scope["path"]) + (f"?{query}" if query else "")
    return f"{scope['method']} {target[:_MAX_TARGET_LENGTH]}"
