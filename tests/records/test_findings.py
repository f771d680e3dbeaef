"""What a clinician found stays in sight until a clinician has answered it."""

import csv
from io import StringIO

import pytest

from tests.clinic import codes
from tests.clinician import Clinician, first_image, grade_of
from tests.paper import printed
from tests.pictures import DISEASES, photograph

SITE, DAY = "validated", "2026-03-25"
GRADE = "Diabetic retinopathy: present, in grader's blind grade."


@pytest.fixture
def send(clinic):
    return lambda *images, **more: clinic.screen(
        *images, **{"eye_id": "e", "site": SITE, "captured_at": DAY} | more
    )


@pytest.fixture
def doctor(clinic):
    return Clinician(clinic, SITE)


@pytest.fixture
def grade(clinic):
    grader = Clinician(clinic, SITE, "grader")
    return lambda: grader.grade(grader.next_case(), diabetic_retinopathy="present")


def messages(report):
    return [reason["message"] for reason in report["reasons"]]


def exported(doctor):
    table = doctor.get("/v1/worklist.csv", show="all").content.decode("utf-8-sig")
    return {row["eye_id"]: row for row in csv.DictReader(StringIO(table))}


def test_a_grade_outlasts_a_referral_for_poor_images(send, grade, doctor):
    send(*(photograph(n, poor=True) for n in range(3)))
    grade()
    [report] = send(photograph(3), photograph(4))["eyes"]
    assert (report["recommendation"], report["state"]) == ("review", "open")
    assert GRADE in doctor.get("/eyes/e").text.replace("&#39;", "'")
    assert doctor.review("e", "no_referral").json()["state"] == "reviewed"


def test_a_review_does_not_end_a_grade_that_its_reviewer_was_not_shown(send, grade, doctor):
    send(photograph(glaucoma=0.9))
    loaded = doctor.get("/v1/eyes/e/report").json()
    grade()
    body = grade_of(loaded["images"]) | {"date": DAY, "recommendation": "no_referral"}
    report = doctor.post("/v1/eyes/e/reviews", body).json()
    assert report["state"] == "open" and GRADE in messages(report)
    assert doctor.review("e", "no_referral").json()["state"] == "reviewed"


def test_a_review_of_another_disease_does_not_answer_a_grade(send, grade, doctor):
    send(photograph())
    doctor.review("e", "no_referral", findings={"glaucoma": "suspicious"})
    grade()
    assert doctor.worklist() == ["e"]


def test_a_grade_that_a_review_shares_returns_if_that_is_overruled(send, grade, doctor):
    send(photograph())
    doctor.review("e", "refer", findings={"diabetic_retinopathy": "present"})
    grade()
    assert doctor.worklist() == []
    assert GRADE in messages(doctor.review("e", "no_referral").json())


def test_a_finding_follows_its_image_by_name(send, grade, doctor):
    image = first_image(send(photograph()))
    grade()
    moved = doctor.post(f"{image}/move", {"eye_id": "f"}).json()
    assert GRADE in messages(moved["destination"])[0] and doctor.worklist() == ["f"]


def test_an_outdated_finding_stays_in_every_export(send, doctor):
    send(photograph())
    doctor.review("e", "refer", findings={"glaucoma": "present"}, note="Notch")
    send(photograph(1))
    row = exported(doctor)["e"]
    assert (row["glaucoma"], row["machine_glaucoma"]) == ("present", "absent")
    assert (row["review"], row["note"]) == ("outdated", "Notch")
    fhir = doctor.get("/v1/eyes/e/report.fhir").json()
    results = [
        found for found in fhir["contained"] if {"reference": f"#{found['id']}"} in fhir["result"]
    ]
    [glaucoma] = [found for found in results if found["code"]["text"] == "Glaucoma"]
    assert glaucoma["valueCodeableConcept"]["text"] == "present"
    assert "Outdated" in glaucoma["note"][0]["text"] and "Notch" in fhir["conclusion"]
    assert [code["text"] for code in fhir["conclusionCode"]] == ["Refer", "Glaucoma", "Routine"]


def test_the_csv_says_whose_reasons_it_gives_and_nothing_of_an_emptied_visit(send, doctor):
    send(photograph(macular_edema=0.9))
    doctor.review("e", "no_referral")
    image = first_image(send(photograph(1), eye_id="emptied"))
    doctor.review("emptied", "refer", findings={"glaucoma": "present"})
    doctor.post(f"{image}/move", {"eye_id": "other"})
    rows = exported(doctor)
    assert "The models' own result: Refer. Macular edema: present." in rows["e"]["reasons"]
    said = ("recommendation", "machine_recommendation", "glaucoma")
    assert [rows["emptied"][column] for column in said] == ["", "", ""]
    assert doctor.worklist(show="all", recommendation="retake") == []


@pytest.mark.parametrize(("action", "body"), [("withdraw", {}), ("move", {"eye_id": "g"})])
def test_a_stale_page_corrects_nothing(send, doctor, action, body):
    image = first_image(send(photograph()))
    assert doctor.post(f"{image}/move", {"eye_id": "f", "from_eye_id": "e"}).is_success
    stale = doctor.post(f"{image}/{action}", body | {"from_eye_id": "e"})
    assert stale.json()["code"] == "visit_changed"
    assert doctor.get("/v1/eyes/f/report").json()["visit"]["images"] == 1


@pytest.mark.parametrize(("decision", "state"), [("refer", "reviewed"), ("no_referral", "empty")])
def test_a_referral_whose_only_image_is_withdrawn_awaits_a_clinician(
    send, clinic, doctor, decision, state
):
    image = first_image(send(photograph()))
    doctor.review("e", "refer")
    report = doctor.post(f"{image}/withdraw", {}).json()
    assert (
        "referral_withdrawn" in codes(report) and exported(doctor)["e"]["recommendation"] == "refer"
    )
    assert doctor.worklist(recommendation="refer") == ["e"]
    assert "Your review" in doctor.get("/eyes/e").text
    assert "Refer" in printed(doctor.get("/v1/eyes/e/report.pdf").content)
    assert Clinician(clinic, SITE, "grader").next_case() is None
    decided = doctor.review("e", decision, findings=dict.fromkeys(DISEASES)).json()
    assert decided["state"] == state and doctor.worklist() == []


def test_bringing_that_image_back_restores_the_review(send, doctor):
    image = first_image(send(photograph()))
    doctor.review("e", "refer")
    doctor.post(f"{image}/withdraw", {})
    assert doctor.post(f"{image}/move", {"eye_id": "e"}).json()["source"]["state"] == "reviewed"


def test_an_image_keeps_its_number(send, doctor):
    gone = first_image(send(("m.jpg", photograph(1)), ("n.jpg", photograph(2, poor=True))))
    doctor.post(f"{gone}/move", {"eye_id": "f"})
    send(("a.jpg", photograph(3)), ("b.jpg", photograph(4)))
    text = printed(doctor.get("/v1/eyes/e/report.pdf").content)
    assert "2. Poor 3. Good 4. Good" in text and "2. Poor" in doctor.get("/eyes/e").text


def test_earlier_referrals_take_a_fixed_room_on_the_page(send, doctor):
    for year in range(2015, 2025):
        send(photograph(year, glaucoma=0.9), captured_at=f"{year}-02-03")
    text = printed(doctor.get("/v1/eyes/e/report.pdf").content)
    assert text.count("has not been reviewed") == 3 and "Older unreviewed referrals: 6" in text
