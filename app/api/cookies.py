"""A signed-in browser's cookie, which the API takes in place of a key."""

import hmac

from fastapi import Request
from sqlalchemy.orm import Session

from app.records.access.keys import Caller
from app.records.access.sessions import find_signed_in
from app.screening.refusal import Refusal

COOKIE = "retina_session"
CSRF_HEADER = "X-CSRF-Token"


def csrf_token(request: Request) -> str:
    """Only our own pages know it: another site's can make the browser send the cookie, no more."""
    return hmac.new(request.cookies.get(COOKIE, "").encode(), b"csrf", "sha256").hexdigest()


def signed_in(request: Request, session: Session) -> Caller:
    caller = find_signed_in(session, request.cookies.get(COOKIE, ""))
    if caller is None:
        raise Refusal("unauthorized", "Your session has ended. Sign in again.")
    sent = request.headers.get(CSRF_HEADER, "").encode()
    if request.method != "GET" and not hmac.compare_digest(sent, csrf_token(request).encode()):
        raise Refusal("stale_page", "This page is from another session. Load it again.")
    return caller
