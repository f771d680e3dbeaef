"""A patient's outcome for both eyes, in each of its formats, and the review that signs both."""

import datetime
import json
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, Field

from app.api.access import Clinician, Serving
from app.api.downloads import attachment, draw
from app.api.problems import documented
from app.api.routes.reviews import EyeReview
from app.exchange import fhir
from app.exchange.patient_pdf import patient_pdf
from app.records.grades.grading import note_showing
from app.records.visits.eyes import lock_patient
from app.records.visits.patients import patient_report, patient_visits
from app.records.visits.reports import site_visit
from app.screening.identity import Identity, Patient, id_as_typed, parse_id
from app.screening.patient import PatientReport
from app.screening.refusal import Refusal

router = APIRouter(
    tags=["reports"],
    responses=documented(
        {
            404: "No such patient or visit at this site.",
            409: "Two people share the id, or the record has changed.",
            422: "A parameter is wrong.",
        }
    ),
)
_SHARED = Query(description="Only where two people share the id.")


class PatientReview(BaseModel, extra="forbid"):
    date: datetime.date = Field(description="The visits' day.")
    eyes: dict[str, EyeReview] = Field(description="By eye_id, for each eye that has a visit then.")


async def _named(
    patient_id: Annotated[str, Path(description="Percent-encoded.", examples=["P17"])],
    _caller: Clinician,
    issuer: Annotated[str, _SHARED] = "",
    birth_date: Annotated[datetime.date | None, _SHARED] = None,
) -> Patient:
    typed = id_as_typed("patient_id", patient_id) or ""
    return Patient(typed, parse_id("issuer", issuer), birth_date)


Named = Annotated[Patient, Depends(_named)]


def _open(
    request: Request,
    whom: Named,
    caller: Clinician,
    service: Serving,
    date: Annotated[datetime.date | None, Query(description="Default: the latest day.")] = None,
) -> PatientReport:
    with service.database.reading() as session:
        visits = patient_visits(session, caller.site, whom, date)
    # For the audit log.
    request.state.eye_ids = [visit.eye.eye_id for visit in visits]
    for visit in visits:
        note_showing(service.database, caller, visit.id)
    with service.database.reading() as session:
        return patient_report(session, [site_visit(session, caller.site, v.id) for v in visits])


OpenedPatient = Annotated[PatientReport, Depends(_open)]
"""The report that the request names. Its eyes now count as seen by the caller."""


@router.get("/v1/patients/{patient_id:path}/report", summary="Read a patient's outcome")
def report(found: OpenedPatient) -> PatientReport:
    """Needs a clinician key. Gives both eyes on the latest day, and the more serious outcome."""
    return found


@router.get(
    "/v1/patients/{patient_id:path}/report.pdf",
    summary="Print a patient's outcome",
    response_class=Response,
    responses={200: {"description": "One page.", "content": {"application/pdf": {}}}},
)
async def pdf(
    request: Request, found: OpenedPatient, caller: Clinician, service: Serving
) -> Response:
    """Needs a clinician key. It is for a family doctor: plain words, and no probabilities."""
    zone = service.settings.zone_of(caller.site)

    def typeset() -> bytes:
        with service.database.reading() as session:
            return patient_pdf(session, service.gallery, caller.site, zone, found)

    disposition = attachment(f"{found.patient_id} {found.date}.pdf")
    return Response(await draw(request, typeset), media_type="application/pdf", headers=disposition)


@router.get(
    "/v1/patients/{patient_id:path}/report.fhir",
    summary="Read a patient's outcome as FHIR R4",
    response_class=Response,
    responses={200: {"description": "A DiagnosticReport.", "content": {fhir.MEDIA_TYPE: {}}}},
)
def fhir_report(found: OpenedPatient, caller: Clinician, service: Serving) -> Response:
    """Needs a clinician key."""
    zone, server = service.settings.zone_of(caller.site), service.settings.fhir.get(caller.site)
    resource = fhir.patient_diagnostic_report(found, caller.site, zone, server)
    return Response(json.dumps(resource, ensure_ascii=False), media_type=fhir.MEDIA_TYPE)


@router.post(
    "/v1/patients/{patient_id:path}/reviews",
    summary="Review both eyes together",
    responses=documented({400: "The body is not JSON."}),
)
def review(
    request: Request, whom: Named, new: PatientReview, caller: Clinician, service: Serving
) -> PatientReport:
    """Needs a clinician key. Either every eye's review is saved, or none is."""
    with service.database.writing() as session:
        lock_patient(session, caller.site, Identity(patient_id=whom.id))
        visits = patient_visits(session, caller.site, whom, new.date)
        request.state.eye_ids = eye_ids = [visit.eye.eye_id for visit in visits]
        if new.eyes.keys() != set(eye_ids):
            raise Refusal(
                "visit_changed",
                f"On that day the patient has visits of {', '.join(eye_ids)}. Review each of them.",
            )
        for visit in visits:
            try:
                new.eyes[visit.eye.eye_id].sign(session, visit, caller)
            except Refusal as refusal:
                raise Refusal(refusal.code, f"{visit.eye.eye_id}: {refusal.message}") from None
    return _open(request, whom, caller, service, new.date)
