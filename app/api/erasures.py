"""Erasing an eye or a patient."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from app.api.access import Serving, requires
from app.api.problems import documented
from app.records.erasure import ErasedEye, erase, the_eye, the_patient
from app.records.keys import Caller
from app.screening.identity import parse_id
from app.screening.refusal import Refusal
from app.screening.roles import Role

router = APIRouter(tags=["operations"])


class Erasure(BaseModel, extra="forbid"):
    """One of the two."""

    eye_id: str = ""
    patient_id: str = ""


@router.post(
    "/v1/erasures",
    summary="Erase an eye or a patient, for good",
    responses=documented(
        {
            400: "The body is not JSON.",
            404: "No such eye or patient at this site.",
            409: "The patient's id may be two people's.",
            422: "A field is wrong.",
        }
    ),
)
def erasure(
    whom: Erasure, caller: Annotated[Caller, Depends(requires(Role.ADMIN))], service: Serving
) -> list[ErasedEye]:
    """Needs an admin key. Deletes every visit, image and review. It cannot be undone."""
    eye_id, patient_id = parse_id("eye_id", whom.eye_id), parse_id("patient_id", whom.patient_id)
    if bool(eye_id) == bool(patient_id):
        raise Refusal("invalid_request", "Give either eye_id or patient_id.")
    eyes = the_eye(eye_id) if eye_id else the_patient(patient_id or "")
    return erase(service.database, service.store, caller, eyes)
