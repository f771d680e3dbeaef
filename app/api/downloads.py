"""Answers that are files."""

import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote

from anyio import to_thread
from fastapi import Request

DRAWINGS_AT_ONCE = 2
"""Each may hold a full-size image in memory."""

_T = TypeVar("_T")


async def draw(request: Request, work: Callable[[], _T]) -> _T:
    """Make a picture or a PDF on the threads kept for that, so that no report waits for one."""
    return await to_thread.run_sync(work, limiter=request.app.state.drawings)


def attachment(name: str) -> dict[str, str]:
    safe = re.sub(r"[^\w.-]+", "_", name)
    plain = re.sub(r"[^ -~]", "_", safe)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(safe)}"
    return {"Content-Disposition": disposition}
