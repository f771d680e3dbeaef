"""A query parameter that would be ignored is refused: a misspelt filter would return everything."""

from typing import get_origin

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query

from app.screening.refusal import Refusal

_READ_IN_THE_BROWSER = {"/sign-in": ["next"]}


async def refuse_unknown_parameters(request: Request) -> None:
    if not (given := request.query_params):
        return
    route = request.scope["route"]
    declared = {
        field.alias: field.field_info.annotation
        for field in get_flat_params(route.dependant)
        if isinstance(field.field_info, Query)
    }
    known = [*declared, *_READ_IN_THE_BROWSER.get(route.path, ())]
    for name in given:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Refusal(
                "invalid_request", f"{name}: no such parameter. This address takes {takes}."
            )
        if len(given.getlist(name)) > 1 and get_origin(declared.get(name)) is not list:
            raise Refusal("invalid_request", f"{name}: give it only once.")
