"""Stations are upgraded later than the service.

released_answers.json is the JSON Schema of what the client of version 0.1.0 reads. Never edit it
to make a test pass: that client takes an answer outside it for an outage, and sends the image
again for ever.
"""

import json
from pathlib import Path

import jsonschema
import pytest

from app.client import Receipt
from app.client.answers import Answers
from app.screening.recommendation import Recommendation
from tests.clinician import Clinician
from tests.dicoms import optos
from tests.pictures import photograph, picture

RELEASED = json.loads(Path(__file__).with_name("released_answers.json").read_text())


def forms(schema, named):
    """The alternatives that a schema allows, with references followed."""
    if "$ref" in schema:
        return forms(named[schema["$ref"].rpartition("/")[2]], named)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return [form for option in options for form in forms(option, named)]
    return [schema]


def breaks(sent, named, read, at):
    """Each way in which a value of the schema `sent` could fall outside the released `read`."""
    readable = {form["type"]: form for form in forms(read, RELEASED["$defs"])}
    for new in forms(sent, named):
        kind = new.get("type")
        old = readable.get(kind) or (kind == "integer" and readable.get("number"))
        if not old:
            yield f"{at} may be {kind}"
            continue
        if "enum" in old:
            values = new.get("enum") or [new.get("const", "any text")]
            yield from (f"{at} may be {value}" for value in values if value not in old["enum"])
        for word in ("format", "prefixItems"):
            if word in old and old[word] != new.get(word):
                yield f"{at} has another {word}"
        for word in ("items", "additionalProperties"):
            if word in old:
                yield from breaks(new.get(word, {}), named, old[word], f"{at}[]")
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from breaks(new["properties"][name], named, field, f"{at}.{name}")
            else:
                yield f"{at}.{name} is gone"


@pytest.fixture
def api(clinic):
    return clinic.client.get("/openapi.json").json()


def breaks_of(api, path, method, released):
    answer = api["paths"][path][method]["responses"]["200"]["content"]["application/json"]
    named = api["components"]["schemas"]
    return [*breaks(answer["schema"], named, {"$ref": f"#/$defs/{released}"}, released)]


def test_no_answer_that_the_api_describes_is_beyond_the_released_client(api):
    assert breaks_of(api, "/v1/screen", "post", "Receipt") == []
    assert breaks_of(api, "/v1/eyes/{eye_id}/report", "get", "Report") == []


def test_a_new_value_or_a_lost_field_would_be_noticed(api):
    named = api["components"]["schemas"]
    named["State"]["enum"].append("history")
    del named["Report"]["properties"]["revision"]
    found = breaks_of(api, "/v1/screen", "post", "Receipt")
    assert {"Receipt.eyes[].state may be history", "Receipt.eyes[].revision is gone"} <= {*found}


def test_real_answers_fit_the_released_client(clinic):
    def check(answer, released):
        jsonschema.validate(answer, RELEASED | {"$ref": f"#/$defs/{released}"})

    files = photograph(1, glaucoma=0.9), photograph(2, poor=True), b"", optos(picture(3))
    for site in ("default", "validated"):
        eye = {"patient_id": "P17", "laterality": "L", "site": site}
        check(clinic.screen(*files, **eye), "Receipt")
    Clinician(clinic).review("P17-L", "refer")
    check(clinic.report("P17-L"), "Report")
    refused = clinic.post(b"text", eye_id="e")
    assert refused.headers["content-type"] == "application/problem+json"
    check({"code": refused.json()["code"], "message": refused.json()["detail"]}, "Reason")
    check(refused.json()["images"][0], "ImageReport")


def test_todays_client_passes_over_what_a_later_service_adds(clinic):
    answer = clinic.screen(photograph(), eye_id="e", laterality="L")
    [image], [eye] = answer["images"], answer["eyes"]
    answer["queue"] = image["dilated"] = eye["visit"]["clinic"] = {"new": 1}
    image["camera"], image["findings"]["glaucoma"]["label"] = "handheld", "borderline"
    eye["recommendation"], eye["state"] = "refer_today", "archived"
    receipt = Answers(Receipt).read(json.dumps(answer))
    assert receipt.images[0].quality.gradable and receipt.images[0].camera == "handheld"
    recommendation = receipt.eyes[0].recommendation
    assert recommendation == recommendation.value == f"{recommendation}" == "refer_today"
    assert recommendation not in list(Recommendation)
    with pytest.raises(ValueError, match="refer_today"):
        Recommendation("refer_today")
