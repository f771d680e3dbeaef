"""Logs and counts every request, and answers those that fail, without naming a patient."""

import logging
import re
import time
from http import HTTPMethod
from uuid import uuid4

from fastapi import Response
from sqlalchemy import exc
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.pipeline.failures import anonymous_traceback
from app.pipeline.logs import request_id
from app.pipeline.metrics import Metrics

log = logging.getLogger("retina.http")

_ID_HEADER = "X-Request-ID"
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_STORAGE_ERRORS = (
    *(OSError, exc.OperationalError, exc.InterfaceError, exc.TimeoutError),
    # PostgreSQL's words for a read-only standby, and for a missing table or privilege.
    *(exc.InternalError, exc.ProgrammingError),
)


class Observing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, name = time.perf_counter(), 0, _name_of(scope)
        named = request_id.set(name)

        async def send_observed(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-store")
                headers.setdefault("X-Content-Type-Options", "nosniff")
                headers[_ID_HEADER] = name
            await send(message)

        try:
            await self.app(scope, receive, send_observed)
        except Exception as error:
            log.error("A request failed:\n%s", anonymous_traceback(error))
            if not status:
                await _failure(error)(scope, receive, send_observed)
        finally:
            self._count(scope, status, time.perf_counter() - started)
            request_id.reset(named)

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, never the path: that holds ids.
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self.metrics.requests.labels(method, route, status).inc()
        self.metrics.request_seconds.labels(route).observe(seconds)
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000)}
        log.info("%s %s %d %d ms", *fields.values(), extra={"fields": fields})


def _name_of(scope: Scope) -> str:
    """A proxy's id is taken only if it is a UUID: other text could name a patient."""
    given = Headers(scope=scope).get(_ID_HEADER, "")
    return given if _UUID.fullmatch(given) else str(uuid4())


def _failure(error: Exception) -> Response:
    if isinstance(error, _STORAGE_ERRORS):
        return problem(
            "storage_unavailable", "The database or the disk is unavailable. Try again shortly."
        )
    return problem("internal_error", "The service failed. Its log has the details.")
