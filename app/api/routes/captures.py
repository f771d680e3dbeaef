"""A station's own images of today."""

import datetime as dt
from dataclasses import dataclass
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Request
from pydantic import Field

from app.api.access import Serving, Station
from app.api.problems import documented
from app.api.routes.reviews import Move
from app.pipeline.moving import move
from app.records.images.captures import Capture, Shift, read_captures
from app.screening.refusal import Refusal

router = APIRouter(tags=["screening"])


@dataclass(frozen=True)
class Captures:
    today: dt.date
    images: list[Capture]
    """Newest first."""


class OwnMove(Move):
    date: dt.date | None = Field(
        default=None, ge=dt.date(1970, 1, 2), description="The right day, if that was wrong."
    )


async def _shift(caller: Station, service: Serving) -> Shift:
    midnight = dt.datetime.combine(service.settings.today_at(caller.site), dt.time())
    zone = service.settings.zone_of(caller.site)
    return Shift(caller.site, caller.name, midnight.replace(tzinfo=zone).astimezone(zone))


OwnShift = Annotated[Shift, Depends(_shift)]


@router.get("/v1/captures", summary="List the images that you have sent today")
def captures(shift: OwnShift, service: Serving) -> Captures:
    """Needs a station key. Gives each image's quality, and no finding."""
    with service.database.reading() as session:
        return Captures(shift.today, read_captures(session, shift))


@router.post(
    "/v1/captures/{image_id}/move",
    summary="Correct the patient, side or day of an image that you have sent today",
    status_code=204,
    responses=documented(
        {
            400: "The body is not JSON.",
            404: "This key sent no such image today.",
            409: "A clinician has reviewed it, or the record contradicts the request.",
            422: "A field is wrong.",
        }
    ),
)
async def correct(
    request: Request, image_id: str, to: OwnMove, shift: OwnShift, caller: Station, service: Serving
) -> None:
    """Needs the station key that sent it."""
    if to.date and to.date > shift.today:
        raise Refusal("invalid_request", f"{to.date} is later than today. Check the day.")

    def refile() -> None:
        move(service, caller, image_id, to.from_eye_id, to.target, to.reason, shift, to.date)

    await to_thread.run_sync(refile, limiter=request.app.state.screenings)
