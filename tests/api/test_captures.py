from datetime import timedelta

import pytest
from sqlalchemy import update

from app.records.tables import ImageRow, now
from tests.clinician import Clinician
from tests.pictures import photograph

RIGHT = {"patient_id": "P", "laterality": "R"}


@pytest.fixture
def image(clinic):
    receipt = clinic.screen(photograph(glaucoma=0.9), patient_id="P", laterality="L")
    return receipt["images"][0]["image_id"]


def sent(clinic):
    return clinic.get("/v1/captures", "station").json()["images"]


def correct(clinic, image, station=None, **to):
    headers = clinic.headers("station", name=station)
    return clinic.client.post(f"/v1/captures/{image}/move", json=to, headers=headers)


def test_a_station_sees_its_own_images_and_no_finding(clinic, image):
    clinic.screen(photograph(1), eye_id="theirs", station="another")
    clinic.screen(photograph(2, poor=True), **RIGHT)
    seen = [(each["eye_id"], each["status"]) for each in sent(clinic)]
    assert seen == [("P-R", "ungradable"), ("P-L", "screened")]
    assert "glaucoma" not in str(sent(clinic)).lower()


def test_a_station_corrects_the_side_and_then_the_day(clinic, image):
    assert correct(clinic, image, **RIGHT).status_code == 204
    assert clinic.report("P-R")["recommendation"] == "refer"
    assert clinic.get("/v1/eyes/P-L/report").status_code == 404
    assert correct(clinic, image, **RIGHT).json()["code"] == "same_eye"
    assert correct(clinic, image, **RIGHT, date="2999-01-01").status_code == 422
    assert correct(clinic, image, **RIGHT, date="2025-01-02").status_code == 204
    assert clinic.report("P-R")["visit"]["date"] == "2025-01-02"


def test_not_anothers_image_nor_one_of_an_earlier_day(clinic, image):
    assert correct(clinic, image, "another", **RIGHT).status_code == 404
    with clinic.database.writing() as session:
        session.execute(update(ImageRow).values(received_at=now() - timedelta(days=1)))
    assert correct(clinic, image, **RIGHT).status_code == 404 and sent(clinic) == []


def test_not_a_reviewed_image_but_one_that_came_after_the_review(clinic, image):
    Clinician(clinic).review("P-L", "refer")
    [late] = clinic.screen(photograph(1), patient_id="P", laterality="L")["images"]
    assert [each["reviewed"] for each in sent(clinic)] == [False, True]
    assert correct(clinic, image, **RIGHT).json()["code"] == "already_reviewed"
    assert correct(clinic, late["image_id"], **RIGHT).status_code == 204


@pytest.mark.parametrize(("action", "body"), [("move", {"eye_id": "other"}), ("withdraw", {})])
def test_a_station_cannot_undo_a_clinicians_correction(clinic, image, action, body):
    Clinician(clinic).post(f"/v1/images/{image}/{action}", body)
    assert correct(clinic, image, **RIGHT).status_code == 404 and sent(clinic) == []
