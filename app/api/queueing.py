"""A request's way through the queue."""

import asyncio
import re
from collections.abc import Callable
from typing import TypeVar

from anyio import to_thread
from fastapi import Request

from app.pipeline.service import Service
from app.pipeline.submission import Place, Priority

T = TypeVar("T")

PRIORITY_HEADER = {
    "name": "Priority",
    "in": "header",
    "description": "`u=7` marks bulk work, which waits behind stations.",
    "schema": {"type": "string"},
}
_BACKGROUND = re.compile(r"(^|,)\s*u=7\s*($|[,;])")
"""The urgency that RFC 9218 keeps for background tasks."""


def priority_of(request: Request) -> Priority:
    stated = ",".join(request.headers.getlist("priority"))
    return Priority.BULK if _BACKGROUND.search(stated) else Priority.STATION


async def while_wanted(request: Request, place: Place, work: Callable[[], T]) -> T:
    """Run `work` on a thread, and give up the place if the sender hangs up. Read the body first."""
    service: Service = request.app.state.service

    async def watch_sender() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        service.queue.abandon(place)

    watching = asyncio.create_task(watch_sender())
    try:
        return await to_thread.run_sync(work, limiter=request.app.state.screenings)
    finally:
        watching.cancel()
