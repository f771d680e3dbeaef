"""An eye's report."""

import datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query

from app.api import examples
from app.api.access import Clinician, Serving
from app.api.problems import documented
from app.records.reports import eye_report
from app.screening.identity import parse_id
from app.screening.refusal import Refusal
from app.screening.report import Report

router = APIRouter(tags=["reports"])


@router.get(
    "/v1/eyes/{eye_id:path}/report",
    summary="Read an eye's report",
    responses=examples.success(examples.REPORT)
    | documented({404: "No such eye or visit at this site.", 422: "A parameter is wrong."}),
)
def report(
    eye_id: Annotated[str, Path(description="Percent-encoded.", examples=["P17-L"])],
    caller: Clinician,
    service: Serving,
    date: Annotated[datetime.date | None, Query(description="An earlier visit's day.")] = None,
) -> Report:
    """Needs a clinician key. Gives the latest visit, and lists the ones before it."""
    with service.database.reading() as session:
        found = eye_report(session, caller.site, parse_id("eye_id", eye_id) or "", date)
    if found is None:
        on_day = f" with a visit on {date}" if date else ""
        raise Refusal("not_found", f"This site has no such eye{on_day}.")
    return found
