from datetime import UTC, datetime

import pytest
from PIL import Image
from PIL.ExifTags import Base

from tests.clinic import codes
from tests.pictures import encode, photograph, picture


def assert_problem(response, status, code):
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert (response.status_code, body["status"], body["code"]) == (status, status, code), body
    assert body["title"] and body["detail"]


def test_images_in_and_a_report_out(clinic):
    answer = clinic.screen(
        ("b.jpg", photograph(1, diabetic_retinopathy=0.9, glaucoma=0.5)),
        ("c.jpg", photograph(2, poor=True)),
        ("a.jpg", photograph(3, diabetic_retinopathy=0.7)),
        patient_id="P17",
        laterality="OS",
        captured_at="2026-03-25",
    )
    images, [report] = answer["images"], answer["eyes"]
    assert [(image["file"], image["status"]) for image in images] == [
        ("b.jpg", "screened"),
        ("c.jpg", "ungradable"),
        ("a.jpg", "screened"),
    ]
    assert images[1]["findings"] is None and images[1]["quality"]["advice"]
    assert report == clinic.report("P17-L")
    assert report["visit"] == {"date": "2026-03-25", "images": 3, "gradable": 2}
    assert report["consensus"]["diabetic_retinopathy"] == {
        "label": "present",
        "probability": pytest.approx(0.8, abs=0.02),
        "grade": None,
        "at_least": None,
    }
    assert list(report["consistency"].values()) == [True, True, False]
    assert (report["laterality"], report["recommendation"]) == ("left", "refer")
    assert codes(report) == ["finding_present", "findings_disagree", "not_validated"]
    assert report["scope"]["assessed"]["glaucoma"]["looked_at"] == "the whole image"
    assert "not a certified medical device" in report["scope"]["statements"][-1]


def test_only_a_validated_site_clears_an_eye(clinic):
    for site, expected in [("default", "review"), ("validated", "no_referral")]:
        [report] = clinic.screen(photograph(), eye_id="e", site=site)["eyes"]
        assert report["recommendation"] == expected


@pytest.mark.parametrize(
    "eye_id", ["007", "a/b c", "/a//b/", "Глаз 眼", "50%?#", "x/report", "../x", "<b>'\"", "=1+1"]
)
def test_an_eye_id_is_kept_as_typed(clinic, eye_id):
    clinic.screen(photograph(), eye_id=f" {eye_id} ")
    assert clinic.report(eye_id)["eye_id"] == eye_id


def test_every_spelling_of_a_side(clinic):
    for seed, side in enumerate(["L", "left", "OS", " o.s. ", "R", "Right", "OD"]):
        clinic.screen(photograph(seed), patient_id="017", laterality=side)
    assert [clinic.report(eye)["visit"]["images"] for eye in ("017-L", "017-R")] == [4, 3]


BAD_FILES = {
    "empty_file": (422, b""),
    "truncated_image": (422, photograph()[:1500] + b"\xff\xd9"),
    "not_an_image": (415, b"no image"),
    "not_a_retina": (422, encode(picture().convert("L"))),
    "too_many_pixels": (413, photograph(size=(1100, 1000))),
    "file_too_large": (413, photograph() + bytes(2**20)),
}


@pytest.mark.parametrize("code", BAD_FILES)
def test_a_bad_file_is_refused_alone(open_clinic, code):
    clinic, (status, content) = open_clinic(max_image_mb=1, max_megapixels=1), BAD_FILES[code]
    assert_problem(clinic.post(content, eye_id="e"), status, code)
    assert_problem(clinic.get("/v1/eyes/e/report"), 404, "not_found")
    answer = clinic.screen(content, ("wrong.txt", photograph(1)), eye_id="e")
    assert [image["status"] for image in answer["images"]] == ["rejected", "screened"]
    assert answer["images"][0]["error"]["code"] == code
    assert answer["eyes"][0]["visit"]["images"] == 1


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "missing_eye"),
        ({"patient_id": "p", "eye_id": " "}, "missing_eye"),
        ({"patient_id": "p", "laterality": "OU"}, "invalid_laterality"),
        ({"eye_id": "a\0b"}, "invalid_id"),
        ({"eye_id": "x" * 201}, "invalid_id"),
        ({"eye_id": b"\xe9"}, "invalid_text"),
        ({"eye_id": "e", "captured_at": "soon"}, "unreadable_date"),
        ({"eye_id": "e", "captured_at": "03/04/2026"}, "ambiguous_date"),
        ({"eye_id": "e", "captured_at": "2999-01-01"}, "future_date"),
        ({"eye_id": "e", "capturedAt": "2026-01-01"}, "unknown_field"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_kept(clinic, fields, code):
    assert_problem(clinic.post(photograph(), **fields), 422, code)
    assert not clinic.service.store.folder.exists()


def test_a_bad_request_is_named(open_clinic):
    clinic = open_clinic(max_images=2, max_image_mb=0.1)
    assert_problem(clinic.post(eye_id="e"), 422, "missing_image")
    assert_problem(clinic.post(*[photograph()] * 3, eye_id="e"), 413, "too_many_images")
    assert_problem(clinic.post(bytes(2**21), eye_id="e"), 413, "request_too_large")
    assert_problem(clinic.get("/v1/screen"), 405, "method_not_allowed")
    assert_problem(clinic.get("/v1/eyes/e/report", date="soon"), 422, "invalid_request")

    def send(content, kind="multipart/form-data; boundary=b"):
        headers = clinic.headers("station") | {"Content-Type": kind}
        return clinic.client.post("/v1/screen", content=content, headers=headers)

    def part(name, value):
        return b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n' % (name, value)

    eye, image = part(b"eye_id", b"e"), part(b"image", photograph())
    assert_problem(send(b"{}", "application/json"), 415, "not_multipart")
    assert_problem(send(eye + image), 400, "malformed_request")
    assert_problem(send(b"--b\r\nno header\r\n\r\n"), 400, "malformed_request")
    assert_problem(send(eye + part(b"eye_id", b"f") + image + b"--b--"), 422, "repeated_field")
    assert_problem(send(iter([eye, part(b"image", bytes(2**21))])), 413, "request_too_large")
    assert send(eye + image + b"--b--").status_code == 200


def test_the_visit_is_the_stated_day_else_the_files_else_today(open_clinic):
    clinic, exif = open_clinic(site_time_zones={"sydney": "Australia/Sydney"}), Image.Exif()
    exif[Base.DateTime] = "2026:02:03 10:00:00"

    def day(content, **fields):
        return clinic.screen(content, eye_id="e", **fields)["eyes"][0]["visit"]["date"]

    late = "2026-03-25T23:00Z"
    assert day(encode(picture(1), exif=exif), captured_at=late) == "2026-03-25"
    assert day(encode(picture(1), exif=exif), captured_at=late, site="sydney") == "2026-03-26"
    assert day(encode(picture(2), exif=exif)) == "2026-02-03"
    before = datetime.now(UTC).date().isoformat()
    assert before <= day(photograph(3)) <= datetime.now(UTC).date().isoformat()


def test_the_original_comes_back_as_it_was_sent(clinic):
    content = encode(picture(), "PNG")
    [image] = clinic.screen(("a.jpg", content), eye_id="e")["images"]
    response = clinic.get(f"/v1/images/{image['image_id']}/original")
    assert (response.content, response.headers["content-type"]) == (content, "image/png")
