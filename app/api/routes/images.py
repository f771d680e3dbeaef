"""An image: as it was sent, as a browser can show it, and with the models' maps."""

import os
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api.access import Clinician, Grader, Serving, Station
from app.api.downloads import attachment, draw
from app.api.problems import documented
from app.imaging import renditions
from app.imaging.decode import DICOM
from app.records.grades.grading import note_opening
from app.records.images.store import file_name
from app.records.tables import ImageRow, ResultRow, now
from app.records.visits.reports import find_image, site_image
from app.screening.assessment import OBSCURED_MAP
from app.screening.refusal import Refusal

router = APIRouter(
    tags=["images"],
    responses=documented(
        {
            404: "No such image at this site.",
            410: "Its original is missing or damaged.",
            422: "A parameter is wrong.",
        }
    ),
)

_FEEDBACK_WINDOW = timedelta(days=1)


def _image(image_id: str, caller: Clinician, service: Serving) -> ImageRow:
    with service.database.reading() as session:
        return site_image(session, caller.site, image_id)


def _image_to_see(image_id: str, caller: Grader, service: Serving) -> ImageRow:
    return _image(image_id, caller, service)


async def _side(
    size: Annotated[
        Literal["full", "preview"],
        Query(description=f"A preview is at most {renditions.PREVIEW_SIDE} pixels long."),
    ] = "full",
) -> int | None:
    return None if size == "full" else renditions.PREVIEW_SIDE


SiteImage = Annotated[ImageRow, Depends(_image)]
LongSide = Annotated[int | None, Depends(_side)]


def _original(image: SiteImage, service: Serving) -> Iterator[IO[bytes]]:
    with service.store.open_intact(image.sha256) as file:
        yield file


def _gives(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": "The file.", "content": {kind: {} for kind in media_types}}}


@router.get(
    "/v1/images/{image_id}/original",
    summary="Download an image as it was sent",
    response_class=Response,
    responses=_gives("image/*", DICOM),
)
def original(image: SiteImage, file: Annotated[IO[bytes], Depends(_original)]) -> Response:
    """Needs a clinician key. The file is checked against its hash."""
    length = {"Content-Length": str(file.seek(0, os.SEEK_END))}
    file.seek(0)
    return StreamingResponse(
        iter(partial(file.read, 2**20), b""),
        media_type=image.media_type,
        headers=attachment(file_name(image.id, image.media_type)) | length,
    )


@router.get(
    "/v1/images/{image_id}/rendition",
    summary="See an image, whatever its format",
    response_class=Response,
    responses=_gives("image/jpeg"),
)
async def rendition(
    request: Request,
    image: Annotated[ImageRow, Depends(_image_to_see)],
    side: LongSide,
    service: Serving,
) -> Response:
    """Needs a grader or clinician key. The image is upright, and has no metadata."""
    content = await draw(request, partial(service.gallery.rendition, image.sha256, side))
    return Response(content, media_type="image/jpeg")


@router.get(
    "/v1/images/{image_id}/maps/{name}",
    summary="See where the models found a disease, or the retina obscured",
    response_class=Response,
    responses=_gives("image/png"),
)
async def overlay(
    request: Request,
    image: SiteImage,
    name: str,
    side: LongSide,
    caller: Clinician,
    service: Serving,
) -> Response:
    """Needs a clinician key. `name` is a disease or `obscured`. The PNG lies over the rendition."""

    def png() -> Response:
        with service.database.reading() as session:
            visit = site_image(session, caller.site, image.id).visit
            result = session.get(ResultRow, (image.id, visit.bundle_id))
            heatmap = result.maps.get(name) if result else None
        if heatmap is None:
            raise Refusal("not_found", "The models gave no such map for this image.")
        note_opening(service.database, caller, visit.eye_pk)
        content = service.gallery.overlay(heatmap, (image.width, image.height), side)
        return Response(content, media_type="image/png")

    return await draw(request, png)


@router.get(
    "/v1/images/{image_id}/feedback",
    summary="See an image that you have just sent",
    response_class=Response,
    responses=_gives("image/jpeg"),
)
async def feedback(request: Request, image_id: str, caller: Station, service: Serving) -> Response:
    """Needs the station key that sent it, within a day. A poor image shows its obscured area."""

    def jpeg() -> bytes:
        with service.database.reading() as session:
            image = find_image(session, caller.site, image_id)
            recent = image and now() - image.received_at < _FEEDBACK_WINDOW
            if not (image and recent and image.station == caller.name):
                raise Refusal("not_found", "This key sent no such image within the last day.")
            result = session.get(ResultRow, (image.id, image.visit.bundle_id))
            poor = result and result.assessment and not result.assessment.quality.gradable
            obscured = result.maps.get(OBSCURED_MAP) if result and poor else None
        return service.gallery.rendition(image.sha256, renditions.PREVIEW_SIDE, obscured)

    return Response(await draw(request, jpeg), media_type="image/jpeg")
