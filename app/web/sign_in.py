"""Exchanging a key, or a one-time link, for a cookie."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from app.api.access import Serving, authenticate
from app.api.cookies import COOKIE, csrf_token
from app.records.access.keys import Caller, find_caller
from app.records.access.sessions import end_session, start_session, use_link
from app.screening.refusal import Refusal
from app.screening.roles import Role
from app.web.rendering import render, who_is

router = APIRouter()


class Credentials(BaseModel):
    """As JSON, which another site's page cannot make a browser send here."""

    key: str = Field(default="", max_length=1000, repr=False)
    code: str = Field(default="", max_length=1000, repr=False)


@router.get("/sign-in")
def form(request: Request) -> Response:
    return render(request, "sign_in.html")


@router.post("/sign-in")
def sign_in(request: Request, credentials: Credentials, service: Serving) -> Response:
    with service.database.writing() as session:
        if credentials.code:
            caller = use_link(session, credentials.code)
            wrong = "This link has been used, or has expired. Sign in with a key."
        else:
            caller = find_caller(session, credentials.key.strip())
            wrong = "This key is unknown or revoked."
        if caller is None:
            raise Refusal("unauthorized", wrong)
        request.state.caller = caller
        if caller.role is Role.METRICS:
            raise Refusal("forbidden", "A metrics key opens no page.")
        end_session(session, request.cookies.get(COOKIE, ""))
        lifetime = timedelta(hours=service.settings.session_hours)
        token = start_session(session, caller.key_id, lifetime)
    # Behind a TLS proxy, only the browser knows that the connection is secure.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response = Response(status_code=204)
    seconds = round(lifetime.total_seconds())
    response.set_cookie(COOKIE, token, seconds, secure=secure, httponly=True, samesite="strict")
    return response


@router.get("/session")
def session_of(
    request: Request, caller: Annotated[Caller, Depends(authenticate)]
) -> dict[str, str]:
    """For a page that outlives its session. No other site's page can read the answer."""
    return {"who": who_is(caller), "csrf": csrf_token(request)}


@router.post("/sign-out")
def sign_out(
    request: Request, caller: Annotated[Caller, Depends(authenticate)], service: Serving
) -> Response:
    request.state.caller = caller
    with service.database.writing() as session:
        end_session(session, request.cookies.get(COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
    return response
