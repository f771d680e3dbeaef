"""POST /v1/screen."""

from fastapi import APIRouter, Request, Response

from app.api.access import Serving, Station
from app.api.multipart import Form, receive_form
from app.api.problems import documented, problem
from app.api.queueing import PRIORITY_HEADER, priority_of, while_wanted
from app.api.routes import examples
from app.pipeline.submission import Place, Receipt, Submission
from app.records.access.keys import Caller
from app.screening.dates import day_of, parse_moment
from app.screening.identity import Identity, id_as_typed, parse_id, parse_side
from app.screening.refusal import Refusal

router = APIRouter(tags=["screening"])

FIELDS = {
    "eye_id": "The eye's id within the site. Or give patient_id with laterality, or all three.",
    "patient_id": "The patient's id within the site.",
    "laterality": "L, left or OS; R, right or OD.",
    "captured_at": "An ISO 8601 or DICOM date or time. Else the file's own, or else now.",
    "issuer": "Who issued the patient's id.",
    "birth_date": "The patient's date of birth.",
    "photographer": "Who took the images, for the figures. Else a DICOM file's OperatorsName.",
}
_IMAGES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_PROPERTIES = {
    "image": _IMAGES | {"description": "DICOM, JPEG, PNG, TIFF, BMP or WebP files of one eye."},
    **{
        name: {"type": "string", "description": text, "example": ""}
        for name, text in FIELDS.items()
    },
}
_SCHEMA = {"type": "object", "required": ["image"], "properties": _PROPERTIES}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _SCHEMA}}}


@router.post(
    "/v1/screen",
    summary="Screen images of one eye",
    response_model=Receipt,
    openapi_extra={"requestBody": _BODY, "parameters": [PRIORITY_HEADER]},
    responses=examples.success(examples.RECEIPT)
    | documented(
        {
            409: "The images contradict what is on record.",
            413: "Past a limit.",
            415: "Not multipart, or not an image.",
            422: "A field is wrong, or no image could be accepted.",
        }
    ),
)
async def screen(request: Request, caller: Station, service: Serving) -> Receipt | Response:
    """Needs a station key. One bad file is refused alone: the status is 4xx only if all are.

    A DICOM file needs no other field: its header gives the patient, the side and the time.
    """
    with service.queue.admit(priority_of(request)) as place:
        async with receive_form(request, service.settings) as form:
            submission = submission_of(form, caller, place)
            receipt = await while_wanted(request, place, lambda: service.screen(submission))
    errors = [image.error for image in receipt.images if image.image_id is None and image.error]
    if len(errors) < len(receipt.images):
        return receipt
    detail = " ".join(dict.fromkeys(error.message for error in errors))
    return problem(errors[0].code, detail, images=receipt.images)


def submission_of(form: Form, caller: Caller, place: Place) -> Submission:
    text = _fields(form)
    if not form.uploads:
        raise Refusal("missing_image", "Attach at least one file, in a part named `image`.")
    born = parse_moment("birth_date", text["birth_date"])
    identity = Identity(
        eye_id=id_as_typed("eye_id", text["eye_id"]),
        patient_id=id_as_typed("patient_id", text["patient_id"]),
        laterality=parse_side(text["laterality"]),
        issuer=parse_id("issuer", text["issuer"]),
        birth_date=day_of(born) if born else None,
    )
    captured_at = parse_moment("captured_at", text["captured_at"])
    return Submission(
        caller.site,
        caller.name,
        identity,
        form.uploads,
        captured_at,
        place=place,
        clinic=caller.clinic,
        photographer=parse_id("photographer", text["photographer"]),
    )


def _fields(form: Form) -> dict[str, str]:
    """A misspelt or repeated field could file an image wrongly, so neither is passed over."""
    text: dict[str, str] = {}
    for name, raw in form.fields:
        if name not in FIELDS:
            known = ", ".join(["image", *FIELDS])
            raise Refusal("unknown_field", f"There is no field {name!r}. The fields are {known}.")
        try:
            value = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Refusal("invalid_text", f"{name} is not UTF-8 text.") from None
        if text.setdefault(name, value) != value:
            raise Refusal("repeated_field", f"{name} has two values. Send one eye to a request.")
    return dict.fromkeys(FIELDS, "") | text
