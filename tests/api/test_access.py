import pytest
from fastapi.routing import iter_route_contexts

from app.records.access.keys import revoke_key
from app.screening.roles import Role
from tests.clinician import grade_of
from tests.pictures import photograph

ROLES = {
    ("post", "/v1/screen"): "station",
    ("get", "/v1/eyes/{eye_id}/report"): "clinician",
    ("get", "/v1/images/{image_id}/original"): "clinician",
    ("post", "/dicom-web/studies"): "station",
    ("post", "/dicom-web/studies/{study}"): "station",
    ("get", "/v1/changes"): "clinician",
    ("get", "/v1/figures"): "clinician",
    ("get", "/v1/figures.csv"): "clinician",
    ("get", "/v1/audit"): "admin",
    ("post", "/v1/erasures"): "admin",
    ("post", "/v1/erasures/lift"): "admin",
    ("get", "/v1/eyes/{eye_id}/report.pdf"): "clinician",
    ("get", "/v1/eyes/{eye_id}/report.fhir"): "clinician",
    ("get", "/v1/eyes/{eye_id}/chart"): "clinician",
    ("post", "/v1/eyes/{eye_id}/reviews"): "clinician",
    ("get", "/v1/patients/{patient_id}/report"): "clinician",
    ("get", "/v1/patients/{patient_id}/report.pdf"): "clinician",
    ("get", "/v1/patients/{patient_id}/report.fhir"): "clinician",
    ("post", "/v1/patients/{patient_id}/reviews"): "clinician",
    ("get", "/v1/images/{image_id}/rendition"): "clinician grader",
    ("get", "/v1/images/{image_id}/maps/{name}"): "clinician",
    ("get", "/v1/images/{image_id}/feedback"): "station",
    ("post", "/v1/captures/{image_id}/move"): "station",
    ("post", "/v1/images/{image_id}/move"): "clinician",
    ("post", "/v1/images/{image_id}/withdraw"): "clinician",
    ("get", "/v1/worklist"): "clinician",
    ("get", "/v1/worklist.csv"): "clinician",
    ("get", "/v1/grading"): "clinician grader",
    ("post", "/v1/grading/{case_id}"): "clinician grader",
    ("post", "/v1/grading/{case_id}/skip"): "clinician grader",
    ("get", "/v1/images/{image_id}/destination"): "clinician",
    ("get", "/v1/worklist/patients"): "clinician",
    ("get", "/v1/captures"): "station",
    ("get", "/v1/labels.zip"): "clinician",
    ("get", "/metrics"): "metrics",
    ("get", "/healthz"): None,
    ("get", "/readyz"): None,
}


PAGES = {
    "/": "any",
    "/figures": "clinician",
    "/capture": "station",
    "/worklist": "clinician",
    "/eyes/{eye_id}": "clinician",
    "/grading": "clinician grader",
    "/sample.jpg": None,
    "/sign-in": None,
    "/docs": None,
    "/openapi.json": None,
}
SIGNING = {("get", "/session"), ("post", "/sign-in"), ("post", "/sign-out")}
"""Tried in tests/web."""
STATIC = {"/docs/assets/{path}", "/static/{path}", "/static/leaflet/{path}"}


def test_every_route_is_listed_here(clinic):
    """From the router itself, since a route can be left out of the OpenAPI file."""
    routes = {
        (method.lower(), route.path_format)
        for route in iter_route_contexts(clinic.client.app.routes)
        for method in set(route.methods or ["GET"]) - {"HEAD"}
    }
    assert routes == ROLES.keys() | SIGNING | {("get", path) for path in PAGES.keys() | STATIC}


@pytest.mark.parametrize(("path", "needed"), PAGES.items())
def test_a_page_admits_its_role_and_sends_strangers_to_sign_in(clinic, path, needed):
    revoked = clinic.headers("admin", name="former")
    with clinic.database.writing() as session:
        revoke_key(session, "former")
    clinic.screen(photograph(), eye_id="17")

    def visit(headers):
        page = clinic.client.get(path.format(eye_id="17"), headers=headers, follow_redirects=False)
        stranger = page.headers.get("location", "").startswith("/sign-in")
        return "sign in" if stranger else page.status_code if page.is_error else "shown"

    assert {visit({}), visit(revoked)} == {"sign in" if needed else "shown"}
    for role in Role:
        admitted = needed in (None, "any") or role in ("admin", *needed.split())
        assert visit(clinic.headers(role)) == ("shown" if admitted else 403)
    assert visit(clinic.headers("admin", "south")) == (404 if "{" in path else "shown")


@pytest.mark.parametrize(("method", "path"), ROLES)
def test_a_route_admits_its_role_and_admins(clinic, method, path):
    needed, revoked = ROLES[method, path], clinic.headers("admin", name="former")
    with clinic.database.writing() as session:
        revoke_key(session, "former")

    def refusal(headers):
        status = clinic.client.request(method, path, headers=headers).status_code
        return status if status in (401, 403) else None

    for headers in ({}, {"Authorization": "Bearer rs_wrong"}, revoked):
        assert refusal(headers) == (401 if needed else None)
    for role in Role:
        admitted = needed is None or role in ("admin", *needed.split())
        assert refusal(clinic.headers(role)) == (None if admitted else 403)


def test_a_key_sees_only_its_own_site(clinic):
    [image] = clinic.screen(photograph(), eye_id="17", laterality="L", site="north")["images"]
    for path in ("/v1/eyes/17/report", f"/v1/images/{image['image_id']}/original"):
        assert clinic.get(path, site="north").status_code == 200
        assert clinic.get(path, role="admin", site="south").status_code == 404
    [other] = clinic.screen(photograph(), eye_id="17", laterality="R", site="south")["images"]
    assert other["image_id"] != image["image_id"] and not other["duplicate"]


def test_no_route_reaches_another_sites_eye_image_or_case(clinic):
    receipt = clinic.screen(photograph(), eye_id="17", site="north", station="admin")
    [image], [eye] = receipt["images"], receipt["eyes"]
    names = {"eye_id": "17", "image_id": image["image_id"], "name": "glaucoma", "case_id": 1}
    grade = grade_of([image])
    bodies = {
        "{case_id}": grade,
        "reviews": grade | {"date": eye["visit"]["date"], "recommendation": "refer"},
        "move": {"eye_id": "18"},
    }

    def status(method, path, site):
        body = bodies.get(path.rpartition("/")[2], {}) if method == "post" else None
        headers = clinic.headers("admin", site)
        path = path.replace("/destination", "/destination?eye_id=18")
        answer = clinic.client.request(method, path.format(**names), json=body, headers=headers)
        return answer.status_code

    for method, path in ROLES:
        if path.startswith("/v1/") and any(f"{{{name}}}" in path for name in names):
            assert status(method, path, "south") == 404, path
            assert status(method, path, "north") in (200, 204, 409), path


@pytest.mark.sqlite
def test_no_key_is_stored(clinic):
    key = clinic.key("station").encode()
    files = list(clinic.service.settings.data_dir.iterdir())
    assert files and not any(key in file.read_bytes() for file in files)
