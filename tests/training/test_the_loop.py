"""From a clinic's own grades to a validated bundle. Every picture and grade here is synthetic."""

from io import BytesIO
from zipfile import ZipFile

from app.exchange.labels import read_labels
from tests.clinic import codes
from tests.clinician import Clinician
from tests.pictures import DISEASES, photograph
from tests.tables import lab


def test_blind_grades_validate_a_bundle_which_then_clears_eyes(open_clinic, bundle, tmp_path):
    clinic = open_clinic()
    doctor, truth = Clinician(clinic), {}

    def needed():
        [progress] = doctor.get("/v1/grading").json()["progress"]
        return [count["needed"] for count in (*progress["positive"].values(), progress["healthy"])]

    for seed in range(2 * needed()[0]):
        diseased = DISEASES if seed % 2 else ()
        content = photograph(seed, **dict.fromkeys(diseased, 0.9))
        [image] = clinic.screen(content, patient_id=f"synthetic {seed}", laterality="L")["images"]
        truth[image["image_id"]] = dict.fromkeys(diseased, "present")
    clinic.screen(photograph(1000), patient_id="reviewed", laterality="L")
    assert codes(clinic.report("reviewed-L")) == ["not_validated"]
    doctor.review("reviewed-L", "no_referral")

    while case := doctor.next_case():
        doctor.grade(case, **truth[case["images"][0]["image_id"]])
    assert needed() == [0] * 4
    ZipFile(BytesIO(doctor.get("/v1/labels.zip").content)).extractall(export := tmp_path / "export")
    lab("validate", export / "labels.csv", "--models", bundle, "--out", tmp_path / "new")
    [reviewed] = read_labels(export / "reviews.csv", DISEASES).images
    assert not reviewed.blind and reviewed.labels == dict.fromkeys(DISEASES, "absent")

    validated = open_clinic(models=tmp_path / "new")
    for seed, site, traits, recommendation in (
        (1001, "default", {}, "no_referral"),
        (1002, "default", {"glaucoma": 0.9}, "refer"),
        (1003, "elsewhere", {}, "review"),
    ):
        [report] = validated.screen(photograph(seed, **traits), eye_id=str(seed), site=site)["eyes"]
        assert report["recommendation"] == recommendation
