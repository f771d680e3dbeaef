"""The visits that need a person."""

from itertools import chain
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from app.api.access import Clinician, Serving
from app.api.downloads import attachment
from app.api.problems import documented
from app.exchange.worklist_csv import worklist_csv
from app.records.visits.patient_list import PatientPage, read_patients
from app.records.visits.worklist import MAX_MATCHES, Page, Selection, Show, read_all, read_page
from app.screening.dates import day_of, parse_moment
from app.screening.identity import parse_id
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal

router = APIRouter(tags=["reviews"], responses=documented({422: "A parameter is wrong."}))

PAGE_SIZE = 50


async def _selection(
    caller: Clinician,
    service: Serving,
    show: Annotated[Show | None, Query(description="Default: open, or all in a search.")] = None,
    recommendation: Recommendation | Literal[""] = "",
    since: Annotated[str, Query(description="The first day of a visit.")] = "",
    until: Annotated[str, Query(description="The last day of a visit.")] = "",
    search: Annotated[str, Query(description="The start of an eye's or patient's id.")] = "",
    after: Annotated[str, Query(description="The `next` of the page before.")] = "",
    clinic: Annotated[str, Query(description="Where the visit's first image was taken.")] = "",
) -> Selection:
    text = parse_id("search", search)
    first, last = parse_moment("since", since), parse_moment("until", until)
    return Selection(
        site=caller.site,
        today=service.settings.today_at(caller.site),
        show=show or (Show.ALL if text else Show.OPEN),
        recommendation=recommendation or None,
        since=day_of(first) if first else None,
        until=day_of(last) if last else None,
        search=text,
        after=after or None,
        clinic=parse_id("clinic", clinic),
    )


Selected = Annotated[Selection, Depends(_selection)]


@router.get("/v1/worklist", summary="List visits, referrals first")
def worklist(
    selection: Selected, service: Serving, limit: Annotated[int, Query(ge=1, le=200)] = PAGE_SIZE
) -> Page:
    """Needs a clinician key. Each visit is a report, without its earlier visits."""
    with service.database.reading() as session:
        return read_page(session, selection, limit)


@router.get("/v1/worklist/patients", summary="List patients, each with both eyes of a day")
def patients(
    selection: Selected, service: Serving, limit: Annotated[int, Query(ge=1, le=200)] = PAGE_SIZE
) -> PatientPage:
    """Needs a clinician key. A patient stands where the first of their eyes does."""
    with service.database.reading() as session:
        return read_patients(session, selection, limit)


@router.get(
    "/v1/worklist.csv",
    summary="Download the worklist",
    response_class=StreamingResponse,
    responses={200: {"description": "Every page of it.", "content": {"text/csv": {}}}},
)
def spreadsheet(selection: Selected, service: Serving) -> StreamingResponse:
    """Needs a clinician key."""
    pages = read_all(service.database.reading, selection)
    first = next(pages)
    if first.search_too_broad:
        raise Refusal(
            "invalid_request", f"search: more than {MAX_MATCHES} eyes match. Give more of the id."
        )
    diseases = list(service.examiner.rulebook.diseases)
    zone = service.settings.zone_of(selection.site)
    return StreamingResponse(
        worklist_csv((page.visits for page in chain([first], pages)), diseases, zone),
        media_type="text/csv",
        headers=attachment(f"worklist-{selection.today}.csv"),
    )
