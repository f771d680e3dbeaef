"""Capture, worklist, eye and blind grading."""

from dataclasses import replace
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from app.api import eyes, grading, worklist
from app.api.access import Clinician, Serving, Station, authenticate
from app.records.keys import Caller
from app.sample import SAMPLE_EYE, SAMPLE_IMAGE
from app.screening.roles import Role
from app.web.rendering import PageRoute, render

router = APIRouter(route_class=PageRoute)


@router.get("/")
def home(caller: Annotated[Caller, Depends(authenticate)]) -> Response:
    return RedirectResponse("/capture" if caller.role is Role.STATION else "/worklist", 303)


@router.get("/capture")
def capture(request: Request, _caller: Station) -> Response:
    return render(request, "capture.html", sample_eye=SAMPLE_EYE)


@router.get("/sample.jpg")
def sample() -> Response:
    return FileResponse(SAMPLE_IMAGE)


@router.get("/worklist")
def visits(request: Request, selection: worklist.Selected, service: Serving) -> Response:
    filters = {
        "search": selection.search,
        "show": selection.show,
        "recommendation": selection.recommendation,
        "since": selection.since,
        "until": selection.until,
    }

    def query(**changes: object) -> str:
        return urlencode({name: value for name, value in (filters | changes).items() if value})

    page = worklist.worklist(selection, service)
    return render(request, "worklist.html", page=page, selection=selection, query=query)


@router.get("/eyes/{eye_id:path}")
def eye(
    request: Request, visit_id: eyes.OpenedVisit, caller: Clinician, service: Serving
) -> Response:
    chart = eyes.chart(visit_id, caller, service)
    images = sorted(chart.report.images, key=lambda i: chart.images[i.image_id or ""].number)
    report = replace(chart.report, images=tuple(images))
    return render(request, "eye.html", chart=chart, report=report)


@router.get("/grading")
def grade_blind(request: Request, caller: Clinician, service: Serving) -> Response:
    queue = grading.queue(caller, service)
    diseases = service.examiner.rulebook.diseases
    return render(
        request, "grading.html", case=queue.case, progress=queue.progress, diseases=diseases
    )
