"""Erasing an eye or a patient."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from app.api.access import Serving, requires
from app.api.problems import documented
from app.records.access.keys import Caller
from app.records.erasure import ErasedEye, erase, lift
from app.screening.identity import Identity, id_as_typed
from app.screening.refusal import Refusal
from app.screening.roles import Role

router = APIRouter(tags=["operations"])


class Erasure(BaseModel, extra="forbid"):
    """One of the two."""

    eye_id: str = ""
    patient_id: str = ""

    def identity(self) -> Identity:
        eye_id = id_as_typed("eye_id", self.eye_id)
        patient_id = id_as_typed("patient_id", self.patient_id)
        if bool(eye_id) == bool(patient_id):
            raise Refusal("invalid_request", "Give either eye_id or patient_id.")
        return Identity(eye_id, patient_id)


Admin = Annotated[Caller, Depends(requires(Role.ADMIN))]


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
def erasure(whom: Erasure, caller: Admin, service: Serving) -> list[ErasedEye]:
    """Needs an admin key. Deletes every visit, image and review. It cannot be undone."""
    folder = service.settings.data_dir
    return erase(service.database, service.store, folder, caller, whom.identity())


@router.post(
    "/v1/erasures/lift",
    summary="Take an erased eye's or patient's pictures again",
    status_code=204,
    responses=documented(
        {
            400: "The body is not JSON.",
            404: "No such eye or patient was erased at this site.",
            422: "A field is wrong.",
        }
    ),
)
def lift_refusal(whom: Erasure, caller: Admin, service: Serving) -> None:
    """Needs an admin key. It restores nothing: the pictures can then be sent again."""
    with service.database.writing() as session:
        lift(session, caller, whom.identity())
