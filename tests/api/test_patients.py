from concurrent.futures import ThreadPoolExecutor
from csv import DictReader
from io import BytesIO, StringIO
from itertools import count
from zipfile import ZipFile

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport

from app.records.visits.patients import patient_report, patient_visits
from app.screening.dispatch import History, dispatch_of
from app.screening.identity import Patient
from tests.clinic import codes
from tests.clinician import Clinician, first_image, grade_of
from tests.dicoms import optos
from tests.histories import every_row
from tests.paper import printed
from tests.pictures import photograph, picture

DR, SITE, DAY = "diabetic_retinopathy", "validated", "2026-03-25"
SEEDS = count()


@pytest.fixture
def clinic(open_clinic, graded_bundle):
    return open_clinic(models=graded_bundle)


@pytest.fixture
def doctor(clinic):
    return Clinician(clinic, SITE)


def send(clinic, side, patient="P", day=DAY, fields=(), **traits):
    at = {"patient_id": patient, "laterality": side, "captured_at": day, **dict(fields)}
    return clinic.screen(photograph(next(SEEDS), **traits), site=SITE, **at)


def outcome(doctor, patient="P", **params):
    found = doctor.get(f"/v1/patients/{patient}/report", **params).json()
    return found["recommendation"], found["urgency"], found["final"]


def erase(clinic, **whom):
    headers = clinic.headers("admin", SITE)
    clinic.client.post("/v1/erasures", json=whom, headers=headers).raise_for_status()


def may_be_sent(clinic):
    with clinic.database.reading() as session:
        patient = patient_report(session, patient_visits(session, SITE, Patient("P"), None))
    return dispatch_of(patient, History.NONE, told=False) is not None


def test_the_outcome_is_the_more_serious_eyes(clinic, doctor):
    for n, (one, other, expected) in enumerate(
        [
            ({}, {}, ("no_referral", None, True)),
            ({}, {"poor": True}, ("retake", None, False)),
            ({"poor": True}, {"grade": "mild"}, ("review", None, False)),
            ({"other_abnormality": 0.9}, {"poor": True}, ("review", None, False)),
            ({"grade": "moderate"}, {"grade": "severe"}, ("refer", "urgent", False)),
            ({"glaucoma": 0.9}, {}, ("refer", "routine", False)),
        ]
    ):
        send(clinic, "L", str(n), **one)
        send(clinic, "R", str(n), **other)
        assert outcome(doctor, n) == expected


def test_an_eye_of_no_stated_side_may_be_the_same_eye_again(clinic, doctor):
    send(clinic, "L")
    clinic.screen(photograph(next(SEEDS)), site=SITE, patient_id="P", eye_id="x", captured_at=DAY)
    assert outcome(doctor) == ("review", None, False) and not may_be_sent(clinic)


def test_one_eye_waits_on_the_worklist_until_a_review_says_why(clinic, doctor):
    send(clinic, "L")
    found = doctor.get("/v1/patients/P/report").json()
    assert (found["eyes"]["right"], codes(found)) == (None, ["fellow_eye_missing"])
    for _ in range(2):
        assert outcome(doctor) == ("review", None, False) and not may_be_sent(clinic)
        assert doctor.worklist() == doctor.worklist(recommendation="review") == ["P-L"]
        doctor.review("P-L", "no_referral", fellow_eye_note=" ")
    doctor.review("P-L", "no_referral", fellow_eye_note="Prosthesis")
    assert outcome(doctor) == ("no_referral", None, True) and may_be_sent(clinic)
    assert doctor.worklist() == []
    assert "Prosthesis" in printed(doctor.get("/v1/patients/P/report.pdf").content)


def test_the_worklist_follows_the_fellow_eye_as_it_comes_and_goes(clinic, doctor):
    send(clinic, "L")
    send(clinic, "R", day="2026-03-24")
    assert doctor.worklist() == ["P-R", "P-L"]
    image = first_image(send(clinic, "R"))
    assert doctor.worklist(since=DAY) == []
    doctor.post(f"{image}/withdraw", {})
    assert doctor.worklist(since=DAY) == ["P-L"]
    send(clinic, "R")
    erase(clinic, eye_id="P-R")
    assert doctor.worklist() == ["P-L"]


def test_two_eyes_that_arrive_at_once_see_each_other(clinic, doctor):
    for patient in "ABCD":
        send(clinic, "L", patient, "2026-03-24")
        send(clinic, "R", patient, "2026-03-24")
    eyes = [(side, patient) for patient in "ABCDEF" for side in "LR"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda eye: send(clinic, *eye), eyes))
    assert doctor.worklist() == []


def test_no_document_of_one_eye_is_an_all_clear_while_the_other_is_referred(clinic, doctor):
    send(clinic, "L")
    doctor.review("P-L", "no_referral")
    [told] = send(clinic, "R", grade="severe")["eyes"]
    assert told["fellow_eye"] is None
    assert "fellow_eye_referred" in codes(clinic.report("P-L", SITE))
    assert "Other eye: referred" in printed(doctor.get("/v1/eyes/P-L/report.pdf").content)
    assert "Other eye: referred" in doctor.get("/v1/eyes/P-L/report.fhir").json()["conclusion"]
    assert "other eye is referred" in doctor.get("/v1/worklist.csv", show="reviewed").text


def test_a_clinicians_finding_keeps_later_visits_from_being_cleared(clinic, doctor):
    for seed, day in enumerate(("2025-03-25", DAY)):
        clinic.screen(photograph(seed), eye_id="e", captured_at=day, site=SITE)
    doctor.review("e", "no_referral", date="2025-03-25", findings={DR: "present"})
    assert (codes(clinic.report("e", SITE)), doctor.worklist()) == (["earlier_finding"], ["e"])
    doctor.review("e", "no_referral", date="2025-03-25")
    assert (clinic.report("e", SITE)["state"], doctor.worklist()) == ("cleared", [])


def test_two_people_who_share_an_id_are_never_one_patient(clinic, doctor):
    send(clinic, "L", fields={"issuer": "A"})
    send(clinic, "R", fields={"issuer": "B"}, grade="severe")
    assert doctor.get("/v1/patients/P/report").status_code == 409
    assert outcome(doctor, issuer="A") == ("review", None, False)


def test_an_unknown_patient_or_day_is_named_and_other_sites_and_roles_see_nothing(clinic, doctor):
    send(clinic, "L")
    assert "'Q'" in doctor.get("/v1/patients/Q/report").json()["detail"]
    assert "2020-01-02" in doctor.get("/v1/patients/P/report", date="2020-01-02").json()["detail"]
    for end in ("", ".pdf", ".fhir"):
        assert clinic.get(f"/v1/patients/P/report{end}").status_code == 404
        assert clinic.get(f"/v1/patients/P/report{end}", "station", SITE).status_code == 403


def test_reading_a_patient_opens_and_audits_both_eyes_until_they_are_erased(clinic, doctor):
    for side in "LR":
        send(clinic, side, "Gone17")
    doctor.get("/v1/patients/Gone17/report")
    doctor.get("/v1/patients/Gone17/report", date="2020-01-02")
    assert doctor.next_case() is None
    read = clinic.get("/v1/audit", "admin", SITE, action="read", who="clinician").json()
    assert {entry["eye_id"] for entry in read} >= {"Gone17-L", "Gone17-R"}
    erase(clinic, patient_id="Gone17")
    assert "Gone17" not in str([tuple(row) for row in every_row(clinic.database)["audit"]])


def test_both_eyes_are_signed_together_or_not_at_all(clinic, doctor):
    left = grade_of(send(clinic, "L")["images"]) | {"recommendation": "no_referral"}
    right = grade_of(send(clinic, "R", grade="severe")["images"], **{DR: "present"})
    right |= {"recommendation": "refer", "grades": {DR: "proliferative"}}

    def sign(eyes):
        return doctor.post("/v1/patients/P/reviews", {"date": DAY, "eyes": eyes})

    assert sign({"P-L": left}).json()["code"] == "visit_changed"
    assert sign({"P-L": left, "P-R": right | {"replaces": 1}}).json()["detail"].startswith("P-R")
    assert clinic.report("P-L", SITE)["review"] is None
    assert sign({"P-L": left, "P-R": right}).json()["eyes"]["left"]["fellow_eye"] == "referred"
    assert outcome(doctor) == ("refer", "urgent", True)

    resource = doctor.get("/v1/patients/P/report.fhir").text
    assert DiagnosticReport.model_validate_json(resource).status == "final"
    assert all(code in resource for code in ("59276001", '"urgent"', "1290031003", "1290032005"))
    assert "312905005" not in resource, "The models' severe may be proliferative."
    [row, _] = DictReader(StringIO(doctor.get("/v1/worklist.csv", show="all").text))
    said = row["urgency"], row[f"{DR}_grade"], row[f"machine_{DR}_grade"]
    assert said == ("urgent", "proliferative", "severe")
    table = ZipFile(BytesIO(doctor.get("/v1/labels.zip").content)).read("reviews.csv").decode()
    assert "right,proliferative,urgent" in table


def test_the_letter_names_the_patient_and_both_eyes_and_gives_no_probability(clinic, doctor):
    named = {"PatientID": "P", "PatientName": "Doe^Jane", "PatientBirthDate": "19600102"}
    for side, grade in (("L", "none"), ("R", "severe")):
        file = optos(picture(next(SEEDS), grade=grade), ImageLaterality=side, **named)
        clinic.screen(file, site=SITE)
    text = printed(doctor.get("/v1/patients/P/report.pdf").content)
    for words in ("Doe, Jane", "1960-01-02", "Right eye Left eye", "Refer urgently", "Preliminary"):
        assert words in text
    assert "Found: severe or worse" in text and "%" not in text
