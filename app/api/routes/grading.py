"""Blind grading, and the label tables that come of it."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Path
from fastapi.responses import StreamingResponse

from app.api.access import Clinician, Grader, Serving
from app.api.downloads import attachment
from app.api.problems import documented
from app.api.routes.reviews import NewGrade
from app.exchange.label_archive import label_archive
from app.records.grades.blind_grades import graded_eyes
from app.records.grades.grading import Case, add_blind_grade, count_cases, next_case, skip_case
from app.records.grades.labels import blind_labels, review_labels, skipped_images
from app.screening.progress import Progress, progress
from app.screening.roles import Role

router = APIRouter(tags=["grading"])

CaseId = Annotated[int, Path(ge=1, lt=2**53)]


@dataclass(frozen=True)
class Queue:
    case: Case | None
    """Null when nothing is left that the caller has not seen."""
    progress: list[Progress]
    left: int
    """The caller's cases, this one included. Counting stops at 1000."""


@router.get("/v1/grading", summary="Get the next visit to grade blind")
def queue(caller: Grader, service: Serving) -> Queue:
    """Needs a grader or clinician key. The order is random, and no eye that you opened comes."""
    diseases = list(service.examiner.rulebook.diseases)
    with service.database.reading() as session:
        cameras = progress(graded_eyes(session, caller.site), diseases)
        if not caller.may_act_as(Role.CLINICIAN):
            # How it moves with each grade would tell what the models said.
            cameras = [replace(camera, agreement={}) for camera in cameras]
        return Queue(next_case(session, caller), cameras, count_cases(session, caller))


@router.post(
    "/v1/grading/{case_id}",
    summary="Grade a visit blind",
    status_code=204,
    responses=documented(
        {
            400: "The body is not JSON.",
            404: "No such case at this site.",
            409: "The visit has changed, or is one that you have graded or opened.",
            422: "A field is wrong.",
        }
    ),
)
def grade(case_id: CaseId, new: NewGrade, caller: Grader, service: Serving) -> None:
    """Needs a grader or clinician key. A grade is final."""
    with service.database.writing() as session:
        add_blind_grade(session, caller, case_id, new.grade)


@router.post(
    "/v1/grading/{case_id}/skip",
    summary="Put a visit at the end of your queue",
    status_code=204,
    responses=documented({404: "No such case at this site.", 422: "A parameter is wrong."}),
)
def skip(case_id: CaseId, caller: Grader, service: Serving) -> None:
    """Needs a grader or clinician key. Other graders still get it in its turn."""
    with service.database.writing() as session:
        skip_case(session, caller, case_id)


@router.get(
    "/v1/labels.zip",
    summary="Download the grades as label tables, with their images",
    response_class=StreamingResponse,
    responses={200: {"description": "The archive.", "content": {"application/zip": {}}}},
)
def labels(caller: Clinician, service: Serving) -> StreamingResponse:
    """Needs a clinician key. `labels.csv` has the blind grades, and `reviews.csv` the reviews."""
    with service.database.reading() as session:
        blind, reviewed = blind_labels(session, caller.site), review_labels(session, caller.site)
        skipped = skipped_images(session, caller.site)
    graded = (name for image in (*blind, *reviewed) for name in image.grade.findings)
    diseases = list(dict.fromkeys([*service.examiner.rulebook.diseases, *graded]))
    return StreamingResponse(
        label_archive(service.store, caller.site, blind, reviewed, skipped, diseases),
        media_type="application/zip",
        headers=attachment("labels.zip"),
    )
