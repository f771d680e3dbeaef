"""GET /v1/changes."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.access import Clinician, Serving
from app.api.problems import documented
from app.records.results.changes import Changes, number_changes, position_of, read_changes

router = APIRouter(tags=["reports"], responses=documented({422: "A parameter is wrong."}))


@router.get("/v1/changes", summary="List the visits whose reports have changed")
def changes(
    caller: Clinician,
    service: Serving,
    after: Annotated[str, Query(description="The `next` of the last answer.")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Changes:
    """Needs a clinician key. Each visit comes once, as it stands now, and none is skipped."""
    position = position_of(caller.site, after)
    number_changes(service.database, caller.site, limit)
    with service.database.reading() as session:
        return read_changes(session, caller.site, position, limit)
