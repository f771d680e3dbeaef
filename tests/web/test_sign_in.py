import re
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.records.access.keys import revoke_key
from app.records.access.sessions import SessionRow, create_admin_link
from app.records.tables import now
from tests.clinician import first_image
from tests.pictures import photograph


def sign_in(clinic, role="clinician", **options):
    return clinic.client.post("/sign-in", json={"key": clinic.key(role)}, **options)


def signed_in(clinic):
    return clinic.client.get("/v1/worklist").status_code == 200


def csrf_of(clinic):
    [token] = re.findall(r'"csrf-token" content="(\w+)"', clinic.client.get("/worklist").text)
    return {"X-CSRF-Token": token}


def test_the_cookie_is_no_key_and_no_script_can_read_it(clinic):
    cookie = sign_in(clinic).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict", "Max-Age=43200"} <= set(cookie.split("; "))
    assert clinic.key("clinician") not in cookie and signed_in(clinic)
    behind_tls = sign_in(clinic, headers={"Origin": "https://testserver"})
    assert "Secure" in behind_tls.headers["set-cookie"]


def test_what_signs_no_one_in(clinic):
    assert clinic.client.post("/sign-in", json={"key": "rs_wrong"}).status_code == 401
    assert clinic.client.post("/sign-in", json={}).status_code == 401
    assert sign_in(clinic, "metrics").status_code == 403
    # The one kind of body that another site's form could send.
    text = f'{{"key": "{clinic.key("admin")}"}}'
    for kind in ({"Content-Type": "text/plain"}, {}):
        assert clinic.client.post("/sign-in", content=text, headers=kind).status_code == 422
    assert not clinic.client.cookies


@pytest.mark.parametrize("end", ["revoked", "expired", "signed out"])
def test_a_session_ends(clinic, end):
    sign_in(clinic)
    cookies = dict(clinic.client.cookies)
    if end == "signed out":
        clinic.client.post("/sign-out", headers=csrf_of(clinic))
    with clinic.database.writing() as session:
        if end == "revoked":
            revoke_key(session, "clinician")
        if end == "expired":
            session.execute(update(SessionRow).values(expires_at=now() - timedelta(seconds=1)))
    clinic.client.cookies = cookies
    assert not signed_in(clinic)
    assert clinic.client.get("/worklist").url.path == "/sign-in"


def test_a_change_needs_this_sessions_csrf_token(clinic):
    withdraw = f"{first_image(clinic.screen(photograph(), eye_id='e'))}/withdraw"
    sign_in(clinic)
    earlier = csrf_of(clinic)
    sign_in(clinic)
    for headers in ({}, earlier):
        assert clinic.client.post(withdraw, json={}, headers=headers).status_code == 403
    assert clinic.client.post(withdraw, json={}, headers=csrf_of(clinic)).status_code == 200


def test_a_link_works_once_and_is_no_cookie(clinic):
    clinic.key("admin")
    with clinic.database.writing() as session:
        code = create_admin_link(session)
    clinic.client.cookies = {"retina_session": code}
    assert not signed_in(clinic)
    clinic.client.cookies = {}
    statuses = [clinic.client.post("/sign-in", json={"code": code}).status_code for _ in range(2)]
    assert statuses == [204, 401] and signed_in(clinic)


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("/capture", "station"),
        *((path, "clinician") for path in ("/worklist", "/eyes/e", "/grading")),
    ],
)
def test_a_page_admits_its_role_under_a_strict_policy(clinic, path, role):
    clinic.screen(photograph(), eye_id="e")
    assert clinic.client.get(path).url.params["next"] == path
    for holder in ("station", "clinician", "admin"):
        sign_in(clinic, holder)
        page = clinic.client.get(path)
        assert page.status_code == (200 if holder in (role, "admin") else 403)
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert page.headers["cache-control"] == "no-store"
