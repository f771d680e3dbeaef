"""Logs and counts every request, and answers those that fail, without naming a patient."""

import logging
import time
from http import HTTPMethod

from fastapi import Response
from sqlalchemy import exc
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.pipeline.failures import anonymous_traceback
from app.pipeline.metrics import Metrics

log = logging.getLogger("retina.http")

_STORAGE_ERRORS = (OSError, exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


class Observing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def send_observed(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-store")
                headers.setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        try:
            await self.app(scope, receive, send_observed)
        except Exception as error:
            log.error("A request failed:\n%s", anonymous_traceback(error))
            if not status:
                await _failure(error)(scope, receive, send_observed)
        finally:
            self._count(scope, status, time.perf_counter() - started)

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, never the path: that holds ids.
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self.metrics.requests.labels(method, route, status).inc()
        self.metrics.request_seconds.labels(route).observe(seconds)
        log.info("%s %s %d %.0f ms", method, route, status, seconds * 1000)


def _failure(error: Exception) -> Response:
    if isinstance(error, _STORAGE_ERRORS):
        return problem(
            "storage_unavailable", "The database or the disk is unavailable. Try again shortly."
        )
    return problem("internal_error", "The service failed. Its log has the details.")
