import re

import pytest
from fastapi.routing import iter_route_contexts

from tests.pictures import photograph


def test_every_route_refuses_a_parameter_that_it_does_not_know(clinic):
    routes = [r for r in iter_route_contexts(clinic.client.app.routes) if hasattr(r, "dependant")]
    routes = [route for route in routes if route.dependant]
    assert len(routes) > 25
    for route in routes:
        path, [method, *_] = re.sub(r"\{.*?\}", "1", route.path_format), sorted(route.methods)
        answer = clinic.client.request(method, f"{path}?serach=P1", headers=clinic.headers("admin"))
        assert answer.status_code == 422 and "serach: no such parameter" in answer.text, path


def test_the_refusal_lists_what_is_known(clinic):
    clinic.screen(photograph(), eye_id="e")
    assert (
        clinic.get("/v1/eyes/e/report", day="2026-03-25").json()["detail"].endswith("takes date.")
    )


def test_a_repeated_filter_is_refused(clinic):
    answer = clinic.get("/v1/worklist", recommendation=["refer", "review"])
    assert answer.json()["detail"] == "recommendation: give it only once."


@pytest.mark.parametrize(
    "address", ["/sign-in?next=/worklist", "/worklist?search=&show=all&since="]
)
def test_the_addresses_that_pages_make_are_known(clinic, address):
    assert clinic.client.get(address, headers=clinic.headers("clinician")).status_code == 200
