"""An eye's report, in each of its formats."""

import datetime
import json
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from sqlalchemy.orm import Session

from app.api import examples
from app.api.access import Clinician, Serving
from app.api.downloads import attachment, draw
from app.api.problems import documented
from app.exchange import fhir
from app.exchange.pdf import report_pdf
from app.records.charts import Chart, read_chart
from app.records.grading import note_opening
from app.records.reports import find_visit, report_with_history
from app.records.tables import VisitRow
from app.screening.identity import parse_id
from app.screening.refusal import Refusal
from app.screening.report import Report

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
        visit = find_visit(session, caller.site, parse_id("eye_id", eye_id) or "", date)
    if visit is None:
        on_day = f" with a visit on {date}" if date else ""
        raise Refusal("not_found", f"This site has no such eye{on_day}.")
    note_opening(service.database, caller, visit.eye_pk)
    return visit.id


OpenedVisit = Annotated[int, Depends(_open_visit)]
"""The id of the visit that the request names. Its eye now counts as seen by the caller."""


@router.get(
    "/v1/eyes/{eye_id:path}/report",
    summary="Read an eye's report",
    responses=examples.success(examples.REPORT),
)
def report(visit_id: OpenedVisit, service: Serving) -> Report:
    """Needs a clinician key. Gives the latest visit, and lists the ones before it."""
    with service.database.reading() as session:
        return _report(session, visit_id)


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

    def typeset() -> Response:
        with service.database.reading() as session:
            found = _report(session, visit_id)
            content = report_pdf(session, service.store, caller.site, found)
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
        issuer = session.get_one(VisitRow, visit_id).eye.issuer
        resource = fhir.diagnostic_report(_report(session, visit_id), caller.site, issuer)
    return Response(json.dumps(resource, ensure_ascii=False), media_type=fhir.MEDIA_TYPE)


@router.get("/v1/eyes/{eye_id:path}/chart", summary="Read everything on record around a visit")
def chart(visit_id: OpenedVisit, service: Serving) -> Chart:
    """Needs a clinician key. It also answers for a visit whose images have all been withdrawn."""
    with service.database.reading() as session:
        return read_chart(session, session.get_one(VisitRow, visit_id))


def _report(session: Session, visit_id: int) -> Report:
    found = report_with_history(session, session.get_one(VisitRow, visit_id))
    if not found.images:
        raise Refusal("not_found", "Every image of this visit was moved or withdrawn.")
    return found
