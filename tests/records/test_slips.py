"""Once a slip is corrected, the eye that it made stands in no one's way, and tells no lie."""

import pytest

from app.records.visits.eyes import collisions
from tests.clinic import codes
from tests.clinician import Clinician, first_image
from tests.dicoms import optos
from tests.pictures import photograph, picture

DAY = "2026-03-25"
STRANGER = {"PatientName": "Stranger^Jane", "PatientBirthDate": "19990909"}


@pytest.fixture
def doctor(clinic):
    return Clinician(clinic)


def of(patient, side="L", **more):
    return {"patient_id": patient, "laterality": side, **more}


def patient(doctor, patient_id="P17"):
    found = doctor.get(f"/v1/patients/{patient_id}/report").json()
    return found["name"], found["birth_date"]


@pytest.mark.parametrize("correction", ["move", "withdraw"])
@pytest.mark.parametrize("side", "LR")
def test_an_emptied_eye_does_not_own_its_spelling(clinic, doctor, correction, side):
    slip = first_image(clinic.screen(photograph(1), **of("p17")))
    doctor.post(f"{slip}/{correction}", of("P71") if correction == "move" else {})
    clinic.screen(photograph(2), **of("P17", side))
    again = clinic.post(photograph(3), **of("p17"))
    assert again.status_code == 409 and "'P17'" in again.json()["detail"]
    with clinic.database.reading() as session:
        assert list(collisions(session)) == []


def test_a_station_corrects_the_letter_case_of_a_new_patient(clinic):
    def respell(receipt, side):
        url = f"/v1/captures/{receipt['images'][0]['image_id']}/move"
        return clinic.client.post(url, json=of("P17", side), headers=clinic.headers("station"))

    left, right = (clinic.screen(photograph(ord(side)), **of("p17", side)) for side in "LR")
    assert respell(left, "R").status_code == 409
    assert [respell(left, "L").status_code, respell(right, "R").status_code] == [204, 204]
    assert sorted(Clinician(clinic).worklist()) == ["P17-L", "P17-R"]


def test_a_move_does_not_split_a_patient_who_has_been_before(clinic, doctor):
    clinic.screen(photograph(1), **of("p17", "R"), captured_at=DAY)
    image = first_image(clinic.screen(photograph(2), **of("p17")))
    assert doctor.post(f"{image}/move", of("P17")).status_code == 409


def test_a_mistyped_eye_id_is_free_for_its_owner(clinic, doctor):
    slip = first_image(clinic.screen(photograph(1), **of("P1", eye_id="0042")))
    doctor.post(f"{slip}/move", {"eye_id": "0024"}).raise_for_status()
    clinic.screen(photograph(2), **of("P1", eye_id="0024"))
    assert clinic.post(photograph(3), **of("P1", eye_id="0042")).status_code == 409
    assert clinic.screen(photograph(3), **of("P1"))["eyes"][0]["eye_id"] == "0024"
    [owner] = clinic.screen(photograph(4), **of("P9", "R", eye_id="0042"))["eyes"]
    assert (owner["patient_id"], owner["laterality"]) == ("P9", "right")


def test_an_eye_that_keeps_a_withdrawn_image_keeps_its_patient(clinic, doctor):
    image = first_image(clinic.screen(photograph(1), **of("P1", eye_id="0042")))
    doctor.post(f"{image}/withdraw", {})
    assert clinic.post(photograph(2), **of("P9", eye_id="0042")).status_code == 409
    assert clinic.screen(photograph(2), **of("P1"))["eyes"][0]["eye_id"] == "0042"


@pytest.mark.parametrize("correction", ["move", "withdraw"])
@pytest.mark.parametrize("seen_before", [False, True])
def test_a_strangers_name_and_birth_date_leave_with_the_image(
    clinic, doctor, correction, seen_before
):
    if seen_before:
        clinic.screen(photograph(1), **of("P17"), captured_at="2025-01-02")
    slip = first_image(clinic.screen(optos(picture(2), **STRANGER)))
    doctor.post(f"{slip}/{correction}", of("P71") if correction == "move" else {})
    clinic.screen(photograph(3), **of("P17"))
    assert patient(doctor) == (None, None)
    clinic.screen(optos(picture(4)))
    assert patient(doctor) == ("Müller, Zoë", "1960-01-02")


def test_a_name_follows_its_image_within_its_patient(clinic, doctor):
    image = first_image(clinic.screen(optos()))
    doctor.post(f"{image}/withdraw", {})
    doctor.post(f"{image}/move", of("P17", "R")).raise_for_status()
    assert patient(doctor) == ("Müller, Zoë", "1960-01-02")


def test_an_eye_that_turns_out_to_be_anothers_leaves_its_fellow_alone(clinic):
    at, doctor = {"site": "validated", "captured_at": DAY}, Clinician(clinic, "validated")
    for side in "LR":
        clinic.screen(photograph(ord(side)), eye_id=f"7-{side}", **at)
    assert doctor.worklist() == []
    clinic.screen(photograph(1), eye_id="7-L", patient_id="Q", **at)
    assert clinic.report("7-R", "validated")["fellow_eye"] == "missing"
    assert sorted(doctor.worklist()) == ["7-L", "7-R"]


def test_a_referral_stays_when_one_image_is_withdrawn_and_the_last_is_moved(clinic, doctor):
    one, other = (first_image(clinic.screen(photograph(n), eye_id="e")) for n in (1, 2))
    doctor.review("e", "refer").raise_for_status()
    doctor.post(f"{one}/withdraw", {})
    doctor.post(f"{other}/move", {"eye_id": "another"})
    assert sorted(doctor.worklist()) == ["another", "e"]
    assert "referral_withdrawn" in codes(clinic.report("e"))
