"""Templates, and the headers that keep a page to its own scripts."""

from collections.abc import Callable, Coroutine
from datetime import date
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.api.cookies import csrf_token
from app.api.problems import problem
from app.exchange import wording
from app.screening.criteria import MIN_EYES
from app.screening.refusal import Refusal
from app.screening.review import MAX_NOTE_LENGTH
from app.screening.scope import NOT_A_DEVICE

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


def _eye_url(eye_id: str, day: date | None, resource: str = "") -> str:
    """The eye's page, or one of its resources in the API."""
    eye = f"/eyes/{quote(eye_id, safe='')}"
    return (f"/v1{eye}/{resource}" if resource else eye) + (f"?date={day}" if day else "")


_templates = Environment(
    loader=PackageLoader("app.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    MIN_EYES=MIN_EYES,
    wording=wording,
    eye_url=_eye_url,
    NOT_A_DEVICE=NOT_A_DEVICE,
    MAX_NOTE_LENGTH=MAX_NOTE_LENGTH,
)
_templates.filters["day"] = lambda day: f"{day.day} {day:%b %Y}"


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    page = _templates.get_template(template).render(
        values, caller=caller, csrf=csrf_token(request), path=request.url.path
    )
    return HTMLResponse(page, status, _HEADERS)


class PageRoute(APIRoute):
    """Answers a refusal with a page, or sends the visitor to sign in."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError:
                refusal = Refusal("invalid_request", "This address is not one that we made.")
            except Refusal as raised:
                refusal = raised
            if refusal.code == "unauthorized":
                wanted = b"?".join([request.scope["raw_path"], request.scope["query_string"]])
                query = urlencode({"next": wanted.removesuffix(b"?")})
                return RedirectResponse("/sign-in" if wanted == b"/?" else f"/sign-in?{query}", 303)
            status = problem(refusal.code, refusal.message).status_code
            return render(request, "problem.html", status, message=refusal.message)

        return handle_as_page
