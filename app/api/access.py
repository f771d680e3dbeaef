"""Who is calling, and whether their role allows it."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.api.cookies import COOKIE, CSRF_HEADER, signed_in
from app.pipeline.service import Service
from app.records.access.keys import Caller, find_caller
from app.screening.refusal import Refusal
from app.screening.roles import Role

_BEARER = HTTPBearer(auto_error=False, description="A key from `retina-screen keys create`.")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Serving = Annotated[Service, Depends(_service)]


def authenticate(
    request: Request,
    service: Serving,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> Caller:
    if bearer is None and (COOKIE in request.cookies or CSRF_HEADER in request.headers):
        with service.database.reading() as session:
            return signed_in(request, session)
    if bearer is None:
        raise Refusal("unauthorized", "Send a key in the header `Authorization: Bearer KEY`.")
    with service.database.reading() as session:
        caller = find_caller(session, bearer.credentials)
    if caller is None:
        raise Refusal("unauthorized", "This key is unknown or revoked.")
    return caller


def requires(*roles: Role) -> Callable[..., Awaitable[Caller]]:
    """Any one of them."""

    async def authorize(
        request: Request, caller: Annotated[Caller, Depends(authenticate)]
    ) -> Caller:
        # For the audit log.
        request.state.caller = caller
        if not any(map(caller.may_act_as, roles)):
            needed = " or ".join(roles)
            raise Refusal(
                "forbidden", f"This needs a {needed} key. Yours has the role {caller.role}."
            )
        return caller

    return authorize


Station = Annotated[Caller, Depends(requires(Role.STATION))]
Clinician = Annotated[Caller, Depends(requires(Role.CLINICIAN))]
Grader = Annotated[Caller, Depends(requires(Role.GRADER, Role.CLINICIAN))]
Monitor = Annotated[Caller, Depends(requires(Role.METRICS))]
