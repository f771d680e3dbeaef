"""From a clinic's own grades to a validated bundle. Every picture and grade here is synthetic."""

from io import BytesIO
from zipfile import ZipFile

import pytest

from app.exchange.labels import read_labels
from app.inference.bundle import Bundle
from tests.clinic import codes
from tests.clinician import Clinician
from tests.pictures import DISEASES, photograph
from tests.tables import lab, settings
from tests.training.starts import shipped_in_miniature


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
    clinic.screen(photograph(999), patient_id="hard", laterality="L")
    doctor.post(f"/v1/grading/{doctor.next_case()['case_id']}/skip", {})
    ZipFile(BytesIO(doctor.get("/v1/labels.zip").content)).extractall(export := tmp_path / "export")
    said = lab("validate", export / "labels.csv", "--models", bundle, "--out", tmp_path / "new")
    assert "Rows left out: 1. In skipped.csv" in said.stdout and "not tested" in said.stdout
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


@pytest.mark.trains
def test_reviews_adapt_a_bundle(clinic, bundle, tmp_path):
    doctor = Clinician(clinic)
    for seed in range(20):
        shows, label, final = (
            (0.9, "present", "refer") if seed % 2 else (0.1, "absent", "no_referral")
        )
        clinic.screen(
            photograph(seed, diabetic_retinopathy=shows),
            patient_id=f"synthetic {seed}",
            laterality="L",
        )
        doctor.review(f"synthetic {seed}-L", final, findings={"diabetic_retinopathy": label})
    ZipFile(BytesIO(doctor.get("/v1/labels.zip").content)).extractall(export := tmp_path / "export")
    start = shipped_in_miniature(tmp_path / "start", bundle)
    places = "--models", start, "--out", tmp_path / "new", "--work", tmp_path
    brief = settings({"epochs": 2, "batches_per_epoch": 2, "batch_size": 4})
    lab("train", "quick", "--data", export / "reviews.csv", *places, *brief)
    assert Bundle.open(tmp_path / "new").id != Bundle.open(start).id
