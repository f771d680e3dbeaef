"""An image's original file."""

from collections.abc import Iterator
from mimetypes import guess_extension
from typing import IO

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from app.api.access import Clinician, Serving
from app.api.problems import documented
from app.imaging.decode import DICOM
from app.records.reports import find_image
from app.screening.refusal import Refusal

router = APIRouter(tags=["reports"])


@router.get(
    "/v1/images/{image_id}/original",
    summary="Download an image as it was sent",
    response_class=StreamingResponse,
    responses={200: {"description": "The file.", "content": {"image/*": {}, DICOM: {}}}}
    | documented({404: "No such image at this site.", 422: "A parameter is wrong."}),
)
def original(image_id: str, caller: Clinician, service: Serving) -> StreamingResponse:
    """Needs a clinician key."""
    with service.database.reading() as session:
        image = find_image(session, caller.site, image_id)
    if image is None:
        raise Refusal("not_found", "This site has no such image.")
    name = image.id + (
        ".dcm" if image.media_type == DICOM else guess_extension(image.media_type) or ""
    )
    return StreamingResponse(
        _chunks(service.store.open(image.sha256)),
        media_type=image.media_type,
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(2**20):
            yield chunk
