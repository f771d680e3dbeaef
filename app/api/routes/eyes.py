"""An eye's report, in each of its formats."""

import datetime
import json
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from sqlalchemy.orm import Session

from app.api.access import Clinician, Serving
from app.api.downloads import attachment, draw
from app.api.problems import documented
from app.api.routes import examples
from app.exchange import fhir
from app.exchange.pdf import report_pdf
from app.records.grades.grading import note_showing
from app.records.visits.charts import Chart, read_chart
from app.records.visits.reports import find_visit, report_with_history, site_visit
from app.screening.identity import id_as_typed
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import State

router = APIRouter(
    tags=["reports"],
    responses=documented({404: "No such eye or visit at this site.", 422: "A parameter is wrong."}),
)


def _open_visit(
    eye_id: Annotated[str, Path(description="Percent-encoded.", examples=["P17-L"])],
    caller: Clinician,
    service: Serving,
    date: Annotated[datetime.date | None, Query(description="Default: the latest visit.")] = None,
) -> int:
    with service.database.reading() as session:
        visit = find_visit(session, caller.site, id_as_typed("eye_id", eye_id) or "", date)
    if visit is None:
        on_day = f" with a visit on {date}" if date else ""
        raise Refusal("not_found", f"This site has no such eye{on_day}.")
    note_showing(service.database, caller, visit.id)
    return visit.id


OpenedVisit = Annotated[int, Depends(_open_visit)]
"""The id of the visit that the request names. Its eye now counts as seen by the caller."""


@router.get(
    "/v1/eyes/{eye_id:path}/report",
    summary="Read an eye's report",
    responses=examples.success(examples.REPORT),
)
def report(visit_id: OpenedVisit, caller: Clinician, service: Serving) -> Report:
    """Needs a clinician key. Gives the latest visit, and lists the ones before it."""
    with service.database.reading() as session:
        return _report(session, caller.site, visit_id)


@router.get(
    "/v1/eyes/{eye_id:path}/report.pdf",
    summary="Print an eye's report",
    response_class=Response,
    responses={200: {"description": "One page.", "content": {"application/pdf": {}}}},
)
async def pdf(
    request: Request, visit_id: OpenedVisit, caller: Clinician, service: Serving
) -> Response:
    """Needs a clinician key."""
    zone = service.settings.zone_of(caller.site)

    def typeset() -> Response:
        with service.database.reading() as session:
            found = _report(session, caller.site, visit_id)
            content = report_pdf(session, service.gallery, caller.site, zone, found)
        disposition = attachment(f"{found.eye_id} {found.visit.date}.pdf")
        return Response(content, media_type="application/pdf", headers=disposition)

    return await draw(request, typeset)


@router.get(
    "/v1/eyes/{eye_id:path}/report.fhir",
    summary="Read an eye's report as FHIR R4",
    response_class=Response,
    responses={200: {"description": "A DiagnosticReport.", "content": {fhir.MEDIA_TYPE: {}}}},
)
def fhir_report(visit_id: OpenedVisit, caller: Clinician, service: Serving) -> Response:
    """Needs a clinician key."""
    with service.database.reading() as session:
        issuer = site_visit(session, caller.site, visit_id).eye.issuer
        resource = fhir.diagnostic_report(
            _report(session, caller.site, visit_id),
            caller.site,
            service.settings.zone_of(caller.site),
            issuer,
            service.settings.fhir.get(caller.site),
        )
    return Response(json.dumps(resource, ensure_ascii=False), media_type=fhir.MEDIA_TYPE)


@router.get("/v1/eyes/{eye_id:path}/chart", summary="Read everything on record around a visit")
def chart(visit_id: OpenedVisit, caller: Clinician, service: Serving) -> Chart:
    """Needs a clinician key. It also answers for a visit whose images have all been withdrawn."""
    with service.database.reading() as session:
        return read_chart(session, site_visit(session, caller.site, visit_id))


def _report(session: Session, site: str, visit_id: int) -> Report:
    found = report_with_history(session, site_visit(session, site, visit_id))
    if found.state is State.EMPTY:
        raise Refusal("not_found", "Every image of this visit was moved or withdrawn.")
    return found
