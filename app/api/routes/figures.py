"""A programme's figures."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from app.api.access import Clinician, Serving
from app.api.downloads import attachment
from app.api.problems import documented
from app.exchange.figures_csv import figures_csv
from app.records.visits.figures import Breakdown, Grouping, Period, read_figures
from app.screening.dates import day_of, parse_moment
from app.screening.identity import parse_id
from app.screening.refusal import Refusal

router = APIRouter(tags=["figures"], responses=documented({422: "A parameter is wrong."}))


def _breakdown(
    caller: Clinician,
    service: Serving,
    since: Annotated[str, Query(description="Default: twelve calendar months back.")] = "",
    until: Annotated[str, Query(description="The last day of a visit. Default: today.")] = "",
    by: Grouping = Grouping.MONTH,
    clinic: Annotated[str, Query(description="Only this clinic's.")] = "",
) -> Breakdown:
    first, last = parse_moment("since", since), parse_moment("until", until)
    end = day_of(last) if last else service.settings.today_at(caller.site)
    start = day_of(first) if first else _twelve_months_to(end)
    if start > end:
        raise Refusal("invalid_request", f"since: {start} is after {end}, where the figures end.")
    with service.database.reading() as session:
        return read_figures(
            session, Period(caller.site, start, end, by, parse_id("clinic", clinic))
        )


def _twelve_months_to(end: date) -> date:
    year, month = divmod(end.year * 12 + end.month - 12, 12)
    return date(year, month + 1, 1)


Asked = Annotated[Breakdown, Depends(_breakdown)]


@router.get("/v1/figures", summary="Read the programme's figures")
def figures(breakdown: Asked) -> Breakdown:
    """Needs a clinician key. A visit is one eye on one day. Imported visits are left out."""
    return breakdown


@router.get(
    "/v1/figures.csv",
    summary="Download the programme's figures",
    response_class=Response,
    responses={200: {"description": "A row for each group.", "content": {"text/csv": {}}}},
)
def spreadsheet(breakdown: Asked) -> Response:
    """Needs a clinician key."""
    name = f"figures by {breakdown.by} {breakdown.since} to {breakdown.until}.csv"
    return Response(figures_csv(breakdown), media_type="text/csv", headers=attachment(name))
