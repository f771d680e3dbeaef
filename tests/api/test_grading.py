import csv
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest

from tests.clinic import codes
from tests.clinician import Clinician, first_image
from tests.pictures import photograph


def tables(doctor):
    archive = ZipFile(BytesIO(doctor.get("/v1/labels.zip").content))
    texts = (archive.read(name).decode("utf-8-sig") for name in ("labels.csv", "reviews.csv"))
    return archive, *(list(csv.DictReader(StringIO(text))) for text in texts)


def test_a_case_gives_away_no_id_and_no_result(clinic):
    clinic.screen(("secret.jpg", photograph(glaucoma=0.9)), eye_id="secret")
    doctor = Clinician(clinic)
    assert doctor.next_case().keys() == {"case_id", "laterality", "images", "diseases"}
    assert doctor.next_case()["images"][0].keys() == {"image_id", "width", "height"}
    assert "secret" not in doctor.get("/grading").text
    assert Clinician(clinic, "north").next_case() is None
    assert Clinician(clinic, "north").grade(doctor.next_case()).status_code == 404


@pytest.mark.parametrize(
    "path",
    [
        *(f"/v1/eyes/e/{name}" for name in ("report", "report.pdf", "report.fhir", "chart")),
        "/eyes/e",
        "{image}/maps/glaucoma",
    ],
)
def test_whoever_has_seen_the_answer_cannot_grade(clinic, path):
    image = first_image(clinic.screen(photograph(), eye_id="e"))
    doctor = Clinician(clinic)
    case = doctor.next_case()
    assert doctor.get(f"{image}/rendition").is_success and doctor.next_case() == case
    assert doctor.get(path.format(image=image)).is_success
    assert doctor.next_case() is None and doctor.grade(case).json()["code"] == "not_blind"
    assert Clinician(clinic, name="colleague").grade(case).status_code == 204


def test_an_image_that_was_seen_is_not_blind_under_another_eye(clinic):
    image = first_image(clinic.screen(photograph(), eye_id="e"))
    clinic.report("e")
    Clinician(clinic, name="colleague").post(f"{image}/move", {"eye_id": "other"})
    assert Clinician(clinic).next_case() is None
    assert Clinician(clinic, name="third").next_case()


def test_eyes_that_cannot_serve_as_evidence_are_told_apart(clinic):
    clinic.screen(photograph(poor=True), patient_id="P", laterality="L")
    clinic.screen(photograph(1), eye_id="nameless")
    doctor = Clinician(clinic)
    while case := doctor.next_case():
        doctor.grade(case)
    [progress] = doctor.get("/v1/grading").json()["progress"]
    assert (progress["eyes"], progress["turned_back"], progress["without_patient"]) == (2, 1, 1)
    assert progress["healthy"] == {"eyes": 1, "needed": 44}
    assert {row["patient"] for row in tables(doctor)[1]} == {"P", ""}


def test_a_sender_cannot_grade(clinic):
    clinic.screen(photograph(), eye_id="e", station="Dr Both")
    assert Clinician(clinic, name="Dr Both").next_case() is None


def test_each_visit_comes_once_in_random_order_and_counts(clinic):
    for seed in range(14):
        clinic.screen(photograph(seed, glaucoma=0.9 if seed < 4 else 0.1), eye_id=f"e{seed}")
    doctor, order = Clinician(clinic), []
    while case := doctor.next_case():
        order.append(case["case_id"])
        doctor.grade(case, glaucoma="present" if case["case_id"] <= 5 else "absent")
    assert order != sorted(order) == list(range(1, 15))
    [progress] = doctor.get("/v1/grading").json()["progress"]
    assert progress["agreement"]["glaucoma"] == {"right": 13, "eyes": 14}
    assert (progress["positive"]["glaucoma"]["eyes"], progress["healthy"]["eyes"]) == (5, 9)


def test_a_grade_is_final_and_a_disease_that_it_finds_is_not_hidden(clinic):
    clinic.screen(photograph(), eye_id="e", site="validated")
    doctor = Clinician(clinic, "validated")
    case = doctor.next_case()
    assert doctor.worklist() == []
    doctor.grade(case, macular_edema="present")
    assert doctor.grade(case).json()["code"] == "already_graded"
    assert doctor.worklist() == ["e"]
    assert codes(clinic.report("e", "validated")) == ["graded_positive"]
    doctor.review("e", "refer")
    assert doctor.worklist() == []


def test_a_grade_is_void_once_one_of_its_images_has_left(clinic):
    image = first_image(clinic.screen(photograph(), photograph(1), eye_id="e"))
    doctor = Clinician(clinic)
    doctor.grade(doctor.next_case())
    clinic.screen(photograph(2), eye_id="e")
    assert len(tables(doctor)[1]) == 2
    doctor.post(f"{image}/withdraw", {})
    assert tables(doctor)[1] == []
    assert len(Clinician(clinic, name="colleague").next_case()["images"]) == 2


def test_the_archive_keeps_blind_grades_apart_from_reviews(clinic):
    doctor = Clinician(clinic)
    clinic.screen(photograph(), patient_id="007", laterality="L", captured_at="2025-01-02")
    doctor.grade(doctor.next_case(), glaucoma="suspicious", macular_edema=None)
    clinic.screen(photograph(1), patient_id="007", laterality="R")
    clinic.screen(photograph(2), eye_id="reviewed")
    clinic.screen(photograph(3), eye_id="outdated")
    for eye_id in ("007-L", "007-R", "reviewed", "outdated", "reviewed"):
        doctor.review(eye_id, "refer", findings={"glaucoma": "present"})
    clinic.screen(photograph(4), eye_id="outdated")

    archive, [blind], [reviewed] = tables(doctor)
    assert archive.testzip() is None and archive.read(blind.pop("image")) == photograph()
    assert blind == {
        **{"patient": "007", "eye": "007-L", "date": "2025-01-02", "quality": "good"},
        **{"macular_edema": "", "diabetic_retinopathy": "absent", "glaucoma": "suspicious"},
        **{"blind": "yes", "grader": "clinician", "site": "default", "laterality": "left"},
        **{"diabetic_retinopathy_grade": "", "urgency": ""},
    }
    assert (reviewed["eye"], reviewed["glaucoma"], reviewed["blind"]) == (
        "reviewed",
        "present",
        "no",
    )
    assert tables(Clinician(clinic, "north"))[0].namelist() == ["labels.csv", "reviews.csv"]


def test_a_grader_is_not_told_how_often_the_models_agreed(clinic):
    clinic.screen(photograph(), eye_id="e")
    doctor = Clinician(clinic)
    doctor.grade(doctor.next_case())
    [progress] = clinic.get("/v1/grading", "grader").json()["progress"]
    assert (progress["eyes"], progress["agreement"]) == (1, {})


@pytest.mark.parametrize(("second", "exported"), [("absent", "absent"), (None, "")])
def test_two_grades_are_kept_and_a_disagreement_goes_to_a_reviewer(clinic, second, exported):
    clinic.screen(photograph(), eye_id="e", site="validated")
    ann, bob = (Clinician(clinic, "validated", name) for name in ("Ann", "Bob"))
    case = ann.next_case()
    assert ann.grade(case).status_code == bob.grade(case, glaucoma=second).status_code == 204
    assert codes(clinic.report("e", "validated")) == ([] if second else ["graders_disagree"])
    [row] = tables(ann)[1]
    assert (row["glaucoma"], row["grader"]) == (exported, "Ann and Bob")
    assert ann.get("/v1/grading").json()["progress"][0]["eyes"] == 1
    assert len(ann.get("/v1/eyes/e/chart").json()["blind_grades"]) == 2
    assert ann.review("e", "no_referral").json()["state"] == "reviewed"


def test_a_skipped_visit_comes_back_last_and_only_for_its_skipper(clinic):
    for seed in range(4):
        clinic.screen(photograph(seed), eye_id=f"e{seed}")
    doctor = Clinician(clinic)
    hard = doctor.next_case()
    doctor.post(f"/v1/grading/{hard['case_id']}/skip", {})
    for left in (4, 3, 2):
        assert doctor.get("/v1/grading").json()["left"] == left
        assert doctor.next_case() != hard
        doctor.grade(doctor.next_case())
    assert doctor.next_case() == Clinician(clinic, name="colleague").next_case() == hard


def test_a_retake_is_graded_and_its_grade_replaces_the_first(clinic):
    clinic.screen(photograph(poor=True), eye_id="e")
    doctor = Clinician(clinic)
    doctor.grade(doctor.next_case(), glaucoma=None)
    clinic.screen(photograph(1), eye_id="e")
    assert doctor.grade(doctor.next_case()).status_code == 204
    assert [row["glaucoma"] for row in tables(doctor)[1]] == ["absent", "absent"]
    assert doctor.next_case() is None


def test_a_skipped_visit_is_exported_until_someone_grades_it(clinic):
    clinic.screen(photograph(), patient_id="hard", laterality="L")
    doctor, colleague = Clinician(clinic), Clinician(clinic, name="colleague")
    doctor.post(f"/v1/grading/{doctor.next_case()['case_id']}/skip", {})
    archive, blind, _ = tables(doctor)
    [row] = csv.DictReader(StringIO(archive.read("skipped.csv").decode("utf-8-sig")))
    assert (blind, row["eye"], row["grader"], row["quality"]) == ([], "hard-L", "clinician", "")
    assert archive.read(row["image"]) == photograph()
    colleague.grade(colleague.next_case())
    assert "skipped.csv" not in tables(doctor)[0].namelist()
