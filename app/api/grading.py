"""Blind grading, and the label tables that come of it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Path
from fastapi.responses import StreamingResponse

from app.api.access import Clinician, Serving
from app.api.downloads import attachment
from app.api.problems import documented
from app.api.reviews import NewGrade
from app.exchange.label_archive import label_archive
from app.records.grading import Case, add_blind_grade, graded_eyes, next_case
from app.records.labels import blind_labels, review_labels
from app.screening.progress import Progress, progress

router = APIRouter(tags=["grading"])


@dataclass(frozen=True)
class Queue:
    case: Case | None
    """Null when nothing is left that the caller has not seen."""
    progress: list[Progress]


@router.get("/v1/grading", summary="Get the next visit to grade blind")
def queue(caller: Clinician, service: Serving) -> Queue:
    """Needs a clinician key. Visits come in random order, and none whose eye you have opened."""
    diseases = list(service.examiner.rulebook.diseases)
    with service.database.reading() as session:
        graded = graded_eyes(session, caller.site)
        return Queue(next_case(session, caller), progress(graded, diseases))


@router.post(
    "/v1/grading/{case_id}",
    summary="Grade a visit blind",
    status_code=204,
    responses=documented(
        {
            400: "The body is not JSON.",
            404: "No such case at this site.",
            409: "The visit has changed, is graded, or is one that you have opened.",
            422: "A field is wrong.",
        }
    ),
)
def grade(
    case_id: Annotated[int, Path(ge=1, lt=2**53)],
    new: NewGrade,
    caller: Clinician,
    service: Serving,
) -> None:
    """Needs a clinician key. A grade is final."""
    with service.database.writing() as session:
        add_blind_grade(session, caller, case_id, new.grade)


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
    graded = (name for image in (*blind, *reviewed) for name in image.grade.findings)
    diseases = list(dict.fromkeys([*service.examiner.rulebook.diseases, *graded]))
    return StreamingResponse(
        label_archive(service.store, caller.site, blind, reviewed, diseases),
        media_type="application/zip",
        headers=attachment("labels.zip"),
    )
