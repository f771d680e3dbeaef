"""Templates, and the headers that keep a page to its own scripts."""

import json
from datetime import date
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.api.cookies import csrf_token
from app.exchange import wording
from app.records.access.keys import Caller
from app.screening.criteria import MIN_EYES
from app.screening.grade import CLINICIANS_TITLES
from app.screening.patient import PatientReport, eye_name
from app.screening.review import MAX_NOTE_LENGTH
from app.screening.scope import NOT_A_DEVICE
from app.web import review_form

FIELD_WORDS = {
    "eye_id": "eye id",
    "patient_id": "patient id",
    "laterality": "side",
    "captured_at": "day",
    "birth_date": "date of birth",
    "fellow_eye_note": "why the other eye has no image",
    "diabetic_retinopathy": "retinopathy",
    "macular_edema": "macular edema",
    "other_abnormality": "another abnormality",
}
"""What the pages call the API's fields."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


def query_of(**values: object) -> str:
    return urlencode({name: value for name, value in values.items() if value})


def who_is(caller: Caller) -> str:
    """Whose drafts a browser may show. A new key of the same name is the same person."""
    return json.dumps([caller.site, caller.name])


def _address(path: str, **query: object) -> str:
    return f"{path}?{query_of(**query)}".removesuffix("?")


def _eye_url(eye_id: str, day: date | None, resource: str = "", **query: object) -> str:
    """The eye's page, or one of its resources in the API."""
    eye = f"/eyes/{quote(eye_id, safe='')}"
    return _address(f"/v1{eye}/{resource}" if resource else eye, date=day, **query)


def _patient_url(patient: PatientReport, resource: str, **query: object) -> str:
    path = f"/v1/patients/{quote(patient.patient_id, safe='')}/{resource}"
    return _address(path, issuer=patient.issuer, birth_date=patient.birth_date, **query)


_templates = Environment(
    loader=PackageLoader("app.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    MIN_EYES=MIN_EYES,
    wording=wording,
    eye_url=_eye_url,
    patient_url=_patient_url,
    eye_name=eye_name,
    who_is=who_is,
    proposed=review_form.proposed,
    only_mild=review_form.only_mild,
    record_of=review_form.record_of,
    heatmaps=review_form.heatmaps,
    CLINICIANS_TITLES=CLINICIANS_TITLES,
    FIELD_WORDS=FIELD_WORDS,
    NOT_A_DEVICE=NOT_A_DEVICE,
    MAX_NOTE_LENGTH=MAX_NOTE_LENGTH,
)
_templates.filters["day"] = lambda day: f"{day.day} {day:%b %Y}"


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    page = _templates.get_template(template).render(
        values, caller=caller, csrf=csrf_token(request), path=request.url.path
    )
    return HTMLResponse(page, status, _HEADERS)
