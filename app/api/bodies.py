"""Limits on every request's body, kept while it streams."""

import asyncio
import time

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.screening.refusal import Refusal
from app.settings import Settings

_TEXT_BYTES = 2**20
"""Room for a form or a JSON body, and for an upload's fields and headers."""
_SLOWEST_BYTES_A_SECOND = 1024
"""A trickle would keep its place in the queue, and hold up a shutdown, for ever."""


def expect_images(request: Request) -> None:
    """Raise the limit for this request. Call it only once the key has been checked."""
    request.state.uploading = True


class LimitingBodies:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        declared = int(Headers(scope=scope).get("content-length", 0))
        received, complete, patience = 0, False, self.settings.upload_timeout

        async def receive_limited() -> Message:
            nonlocal received, complete, patience
            if complete:
                return await receive()
            self._check(scope, declared)
            started = time.monotonic()
            message = await self._in_time(receive, patience)
            size = len(message.get("body", b""))
            # Waiting uses patience up, and each byte earns some back.
            patience += size / _SLOWEST_BYTES_A_SECOND - (time.monotonic() - started)
            patience = min(patience, self.settings.upload_timeout)
            received += size
            complete = not message.get("more_body")
            self._check(scope, received)
            return message

        await self.app(scope, receive_limited, send)

    async def _in_time(self, receive: Receive, seconds: float) -> Message:
        try:
            async with asyncio.timeout(seconds):
                return await receive()
        except TimeoutError:
            limit = self.settings.upload_timeout
            stalled = f"Next to nothing arrived for {limit:g} seconds. Send it again."
            raise Refusal("upload_stalled", stalled) from None

    def _check(self, scope: Scope, size: int) -> None:
        settings, limit, meaning = self.settings, _TEXT_BYTES, "1 MB"
        if scope.get("state", {}).get("uploading"):
            limit += settings.max_images * settings.max_image_bytes
            meaning = f"{settings.max_images} images of {settings.max_image_mb:g} MB each"
        if size > limit:
            raise Refusal("request_too_large", f"The request is too large: the limit is {meaning}.")
