"""A browser that is refused gets a page in its user's words, with a way on."""

import json
import re
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, cast
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from app.api.cookies import CSRF_HEADER
from app.api.problems import problem
from app.screening.refusal import Refusal
from app.web.rendering import FIELD_WORDS, render

_NO_SUCH_PAGE = "There is no page at this address. Check it, or go back to the start."
_FIELDS = re.compile(rf"\b({'|'.join(FIELD_WORDS)})\b|^(since|until|search)\b")
_FILTERS = {"since": "The first day", "until": "The last day", "search": "The search"}
_Handler = Callable[[Request, Exception], Awaitable[Response]]


def _as_page(request: Request, answer: Response) -> Response:
    """`answer` is the API's."""
    details = json.loads(bytes(answer.body))
    if details["code"] == "unauthorized":
        wanted = b"?".join([request.scope["raw_path"], request.scope["query_string"]])
        query = urlencode({"next": wanted.removesuffix(b"?")})
        return RedirectResponse("/sign-in" if wanted == b"/?" else f"/sign-in?{query}", 303)
    words = FIELD_WORDS | _FILTERS
    message = _FIELDS.sub(lambda field: words[field[0]], details["detail"])
    if details["detail"] == details["title"]:
        message = _NO_SUCH_PAGE
    return render(request, "problem.html", answer.status_code, message=message)


class PageRoute(APIRoute):
    """Answers a refusal with a page, unless a page's own script is asking."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError:
                answer = problem("invalid_request", _NO_SUCH_PAGE)
            except Refusal as refusal:
                answer = problem(refusal.code, refusal.message)
            return answer if CSRF_HEADER in request.headers else _as_page(request, answer)

        return handle_as_page


def answer_browsers_with_pages(app: FastAPI) -> None:
    """For a mistyped address, or a link to a download. A program with a key still gets JSON."""

    def for_browsers(handler: _Handler) -> _Handler:
        async def handle(request: Request, error: Exception) -> Response:
            answer, headers = await handler(request, error), request.headers
            browsing = "text/html" in headers.get("accept", "") and "authorization" not in headers
            return _as_page(request, answer) if browsing and request.method == "GET" else answer

        return handle

    for kind in (Refusal, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, for_browsers(cast(_Handler, app.exception_handlers[kind])))
