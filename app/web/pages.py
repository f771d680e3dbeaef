"""Capture, worklist, patient and blind grading."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from app.api.access import Clinician, Grader, Serving, Station, authenticate
from app.api.routes import eyes, grading, worklist
from app.records.access.keys import Caller, clinics
from app.records.grades.grading import MAX_COUNTED, note_showing
from app.records.visits.charts import emptied_fellows, read_chart
from app.records.visits.patients import both_eyes, patient_visits
from app.records.visits.reports import site_visit
from app.sample import SAMPLE_EYE, SAMPLE_IMAGE
from app.screening.assessment import Side
from app.screening.patient import side_of
from app.screening.refusal import Refusal
from app.screening.roles import Role
from app.web.refusals import PageRoute
from app.web.rendering import query_of, render
from app.web.review_form import as_shown

_HOMES = {Role.STATION: "/capture", Role.GRADER: "/grading"}

router = APIRouter(route_class=PageRoute)


@router.get("/")
def home(caller: Annotated[Caller, Depends(authenticate)]) -> Response:
    return RedirectResponse(_HOMES.get(caller.role, "/worklist"), 303)


@router.get("/capture")
def capture(request: Request, caller: Station, service: Serving) -> Response:
    today = service.settings.today_at(caller.site)
    return render(request, "capture.html", sample_eye=SAMPLE_EYE, today=today)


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
        "clinic": selection.clinic,
    }
    with service.database.reading() as session:
        names = {*clinics(session, service.settings, selection.site), selection.clinic or ""}

    def query(**changes: object) -> str:
        return query_of(**filters | changes)

    return render(
        request,
        "worklist.html",
        page=worklist.patients(selection, service),
        selection=selection,
        query=query,
        clinics=sorted(names - {""}),
        tab_chosen=bool(request.query_params.get("show")),
    )


@router.get("/eyes/{eye_id:path}")
def patient(
    request: Request,
    visit_id: eyes.OpenedVisit,
    caller: Clinician,
    service: Serving,
    came_from: Annotated[str, Query(alias="list")] = "",
    at: str = "",
) -> Response:
    """The eye, beside its fellow of that day. `list` and `at` are its place in the worklist."""
    together = []
    with service.database.reading() as session:
        visit = site_visit(session, caller.site, visit_id)
        # An eye that may be either of two people's is shown alone.
        with suppress(Refusal):
            if whom := visit.eye.identity.patient:
                together = [v.id for v in patient_visits(session, caller.site, whom, visit.date)]
        shown = [*together, visit_id, *(each.id for each in emptied_fellows(session, visit))]
    for fellow in set(shown) - {visit_id}:
        note_showing(service.database, caller, fellow)
    zone = service.settings.zone_of(caller.site)
    with service.database.reading() as session:
        visits = {id: site_visit(session, caller.site, id) for id in shown}
        found = {id: read_chart(session, visit) for id, visit in visits.items()}
        reports = [found[id].report for id in together]
        outcome = both_eyes([visits[id] for id in together], reports) if together else None
    charts = sorted(map(as_shown, found.values()), key=lambda c: side_of(c.report) != Side.RIGHT)
    # For the audit log.
    request.state.eye_ids = [chart.report.eye_id for chart in charts]
    return render(
        request, "patient.html", charts=charts, patient=outcome, list=came_from, at=at, zone=zone
    )


@router.get("/grading")
def grade_blind(request: Request, caller: Grader, service: Serving) -> Response:
    queue, diseases = grading.queue(caller, service), service.examiner.rulebook.diseases
    return render(request, "grading.html", queue=queue, diseases=diseases, most=MAX_COUNTED)
