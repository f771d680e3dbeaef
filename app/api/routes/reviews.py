"""What a clinician changes: reviews, and images that were filed under the wrong eye."""

import datetime
import unicodedata
from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Path, Request
from pydantic import AfterValidator, BaseModel, Field, StrictBool
from sqlalchemy.orm import Session

from app.api.access import Clinician, Serving
from app.api.problems import documented
from app.api.routes.images import SiteImage
from app.pipeline.moving import move
from app.pipeline.service import Service
from app.records.access.keys import Caller
from app.records.grades.grading import note_showing
from app.records.grades.reviews import add_review
from app.records.images.corrections import (
    Destination,
    describe_destination,
    require_filed_under,
    withdraw_image,
)
from app.records.tables import VisitRow
from app.records.visits.reports import find_visit, report_with_history, site_image, site_visit
from app.screening.findings import Label, Severity, Urgency
from app.screening.grade import Grade
from app.screening.identity import Identity, id_as_typed, parse_side
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal
from app.screening.report import Report
from app.screening.review import MAX_NOTE_LENGTH

router = APIRouter(
    tags=["reviews"],
    responses=documented(
        {
            400: "The body is not JSON.",
            404: "No such visit or image at this site.",
            409: "The record has changed, or contradicts the request.",
            422: "A field is wrong.",
        }
    ),
)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFC", "\n".join(text.splitlines())).strip()
    if any(unicodedata.category(c) in ("Cc", "Cs") and c not in "\n\t" for c in text):
        raise ValueError("the text holds a control character")
    return text


Note = Annotated[str, Field(max_length=MAX_NOTE_LENGTH), AfterValidator(_plain)]


class NewGrade(BaseModel, extra="forbid"):
    findings: dict[str, Label | None] = Field(description="By disease. Null: cannot tell.")
    gradable: dict[str, StrictBool] = Field(description="By the id of each image.")
    grades: dict[str, Severity | None] = Field(default={}, description="Of diabetic_retinopathy.")
    urgency: Urgency | None = Field(default=None, description="Left out, a referral keeps its own.")
    fellow_eye_note: Note | None = Field(default=None, description="Why the other eye is missing.")

    @property
    def grade(self) -> Grade:
        return Grade(
            self.findings,
            self.gradable,
            grades={name: grade for name, grade in self.grades.items() if grade},
            urgency=self.urgency,
            fellow_eye_note=self.fellow_eye_note or "",
        )


class EyeReview(NewGrade):
    recommendation: Literal["refer", "retake", "no_referral"]
    note: Note = ""
    replaces: int = Field(default=0, description="The `number` of the visit's review, if any.")

    def sign(self, session: Session, visit: VisitRow, reviewer: Caller) -> None:
        final = Recommendation(self.recommendation)
        add_review(session, visit, reviewer.name, self.grade, final, self.note, self.replaces)


class NewReview(EyeReview):
    date: datetime.date = Field(description="The visit's day.")


class Withdrawal(BaseModel, extra="forbid"):
    reason: Note = ""
    from_eye_id: str | None = Field(
        default=None, description="Where you saw the image. If it has moved since: 409."
    )


class Move(Withdrawal):
    """The right eye: `eye_id`, or `patient_id` with `laterality`, or all three."""

    eye_id: str = ""
    patient_id: str = ""
    laterality: str = ""

    @property
    def target(self) -> Identity:
        ids = id_as_typed("eye_id", self.eye_id), id_as_typed("patient_id", self.patient_id)
        return Identity(*ids, parse_side(self.laterality))


class Moved(BaseModel):
    source: Report
    destination: Report


@router.post("/v1/eyes/{eye_id:path}/reviews", summary="Review a visit")
def review(
    eye_id: Annotated[str, Path(description="Percent-encoded.", examples=["P17-L"])],
    new: NewReview,
    caller: Clinician,
    service: Serving,
) -> Report:
    """Needs a clinician key. Sets the final recommendation, and keeps the machine's beside it."""
    with service.database.writing() as session:
        visit = find_visit(session, caller.site, id_as_typed("eye_id", eye_id) or "", new.date)
        if visit is None:
            raise Refusal("not_found", f"This site has no such eye with a visit on {new.date}.")
        new.sign(session, visit, caller)
    return _show(service, caller, visit.id)


@router.post("/v1/images/{image_id}/withdraw", summary="Stop an image from counting")
def withdraw(image: SiteImage, why: Withdrawal, caller: Clinician, service: Serving) -> Report:
    """Needs a clinician key. The file is kept. Gives the visit's report without it."""
    with service.database.writing() as session:
        image = site_image(session, caller.site, image.id)
        require_filed_under(image, why.from_eye_id)
        withdraw_image(session, image, caller.name, why.reason)
    return _show(service, caller, image.visit_id)


@router.get("/v1/images/{image_id}/destination", summary="See where a move would put an image")
def destination(
    image: SiteImage, service: Serving, eye_id: str = "", patient_id: str = "", laterality: str = ""
) -> Destination:
    """Needs a clinician key. It changes nothing, and refuses an eye that a move would refuse."""
    target = Move(eye_id=eye_id, patient_id=patient_id, laterality=laterality).target
    with service.database.reading() as session:
        return describe_destination(session, site_image(session, image.site, image.id), target)


@router.post("/v1/images/{image_id}/move", summary="File an image under another eye")
async def refile(
    request: Request, image: SiteImage, to: Move, caller: Clinician, service: Serving
) -> Moved:
    """Needs a clinician key. The image keeps its date. A withdrawn image counts again."""

    def move_and_report() -> Moved:
        source, destination = move(service, caller, image.id, to.from_eye_id, to.target, to.reason)
        return Moved(
            source=_show(service, caller, source),
            destination=_show(service, caller, destination),
        )

    return await to_thread.run_sync(move_and_report, limiter=request.app.state.screenings)


def _show(service: Service, caller: Caller, visit_id: int) -> Report:
    note_showing(service.database, caller, visit_id)
    with service.database.reading() as session:
        return report_with_history(session, site_visit(session, caller.site, visit_id))
