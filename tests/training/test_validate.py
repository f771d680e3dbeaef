import re
import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest

from app.exchange.labels import read_labels
from app.inference.bundle import Bundle
from app.screening.findings import OTHER_ABNORMALITY as OTHER
from app.screening.validation import Tally
from tests.bundles import tiny_bundle
from tests.clinician import Clinician
from tests.pictures import DISEASES, photograph
from tests.programs import program
from tests.tables import Table, lab

ONLY_GLAUCOMA = ("--without", "macular_edema", "--without", "Diabetic Retinopathy")


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path / "site")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def validate(table, out, bundle):
    def run(*options, status=0, models=bundle):
        arguments = table.save(), "--out", out, "--models", models, *options
        return lab("validate", *arguments, status=status).output

    return run


def evidence(out, site="default"):
    return next(v for v in Bundle.open(out).manifest.validations if v.site == site)


def test_a_site_gets_its_own_thresholds_and_can_then_clear_eyes(table, validate, out, open_clinic):
    # The bundle's own threshold, 0.4, would miss all of these.
    for disease in DISEASES:
        table.eyes(48, disease, shows=0.3)
    table.eyes(48)
    validate("--site", "north")
    found = evidence(out, "north")
    assert found.sensitivity == dict.fromkeys(DISEASES, Tally(32, 32))
    assert found.rules["glaucoma"].threshold == pytest.approx(0.2, abs=0.02)

    clinic = open_clinic(models=out)

    def recommendation(site, seed, **traits):
        answer = clinic.screen(photograph(seed, **traits), site=site, eye_id=str(seed))
        return answer["eyes"][0]["recommendation"]

    assert recommendation("north", 1000) == recommendation("validated", 1000) == "no_referral"
    assert recommendation("north", 1001, glaucoma=0.3) == "refer"
    assert recommendation("south", 1000) == "review"
    assert (out / "report.html").read_text().count("data:image/png") == 3


def archive(folder, patients):
    """A row a patient, in English grades. Each is (split, R grade, its left eye's traits)."""
    folder.mkdir()
    lines = ["ID,split,Left Fundus,Right Fundus,left DR,right DR,left other,right other"]
    for number, (split, grade, traits) in enumerate(patients):
        for side, own in (("l", traits), ("r", {})):
            content = photograph(2 * number + (side == "l"), size=(96, 72), **own)
            (folder / f"{number}{side}.jpg").write_bytes(content)
        other = int("other_abnormality" in traits)
        lines.append(f"P{number},{split},{number}L,{number}R,{grade},R0,{other},0")
    (folder / "grades.csv").write_text("\n".join(lines))
    columns = "--column", "DR=diabetic_retinopathy_grade", "--column", "other=other_abnormality"
    return folder / "grades.csv", *columns, "--without", "glaucoma", "--without", "macular_edema"


@pytest.mark.parametrize("graded", [True, False])
def test_an_archive_validates_from_moderate_and_a_doubtful_eye_goes_to_review(
    graded, tmp_path, out, open_clinic
):
    def dr(probability):
        return {"diabetic_retinopathy": probability}

    patients = [("calibration", "R2", dr(0.9))] * 5 + [("calibration", "R2", dr(0.3))]
    patients += [("calibration", "R0", dr(0.6))] * 2 + [("test", "R2", dr(0.9))] * 30
    patients += [("test", "R1", {}), ("test", "R0", {"other_abnormality": 0.9})]
    given = archive(tmp_path / "archive", [*patients, ("test", "R0", {}), ("test", "R0", {})])
    (tmp_path / "archive" / f"{len(patients)}l.jpg").unlink()
    given += "--models", tiny_bundle(tmp_path / "models", graded=graded), "--out", out
    assert "some, not all" in lab("validate", *given, "--without", OTHER, status=1).output
    assert "Rows left out: 1." in lab("validate", *given).output

    found = evidence(out)
    assert found.sensitivity == {"diabetic_retinopathy": Tally(30, 30)}
    assert found.clearing.cleared == Tally(36 if graded else 37, 67)
    page = " ".join(re.sub("<[^>]*>", " ", (out / "report.html").read_text()).split())
    assert "Retinopathy, moderate to severe 30 30 0 0 0" in page
    assert f"Another abnormality 1 0 0 {'1 0' if graded else '0 1'}" in page
    assert "P38-L Diabetic retinopathy mild" in page and "Name and role Signature" in page
    assert f"33 patients with both eyes tested, {2 if graded else 3} would have" in page
    assert f"All 33 30 0 {'1 2' if graded else '0 3'}" in page.partition("Results by patient")[2]

    clinic = open_clinic(models=out)
    cases = [(0.1, "no_referral"), (0.4, "review"), (0.9, "refer")]
    for seed, (probability, recommendation) in enumerate(cases, 1000):
        [report] = clinic.screen(photograph(seed, **dr(probability)), eye_id=str(seed))["eyes"]
        assert report["recommendation"] == recommendation
    means = report["scope"]["assessed"]["diabetic_retinopathy"]["positive_means"]
    assert means.startswith("moderate or worse")
    assert report["urgency"] == ("urgent" if graded else None)


def test_too_little_data_says_what_is_missing_and_writes_no_bundle(table, validate, out):
    table.eyes(15, "glaucoma", images=3).eyes(9)
    said = validate(*ONLY_GLAUCOMA, status=1)
    assert "glaucoma has 10 positive eyes of the 30 needed" in said and "--without glaucoma" in said
    assert [file.name for file in out.iterdir()] == ["report.html"]


def test_test_patients_never_move_a_threshold_and_their_misses_are_shown(table, validate, out):
    table.eyes(6, "glaucoma", split="calibration").eyes(6, split="calibration")
    table.eyes(25, "glaucoma", split="test").eyes(30, split="test")
    table.eyes(5, "glaucoma", shows=0.3, split="test")
    (table.folder / table.rows[-1]["image"]).rename(table.folder / "<b>.jpg")
    table.rows[-1]["image"], table.rows[-1]["note"] = "<b>.jpg", "x"
    table.rows.insert(0, table.rows.pop())
    assert "sensitivity for glaucoma is under 85%" in validate(*ONLY_GLAUCOMA, status=1)
    page = (out / "report.html").read_text()
    assert page.count("Cleared: patient-") == 5 and "<b>" not in page
    assert page.count('"missed">Missed') == 2


def test_eyes_that_the_gate_turns_back_are_named_and_never_a_success(table, validate, out):
    table.eyes(30, "glaucoma", split="test").eyes(30, split="test")
    table.eyes(4, "glaucoma", poor=True, images=3, split="test")
    table.eyes(5, poor=True, split="test").eyes(2, poor=True, images=3, split="test")
    validate(*ONLY_GLAUCOMA)
    found = evidence(out)
    assert found.sensitivity == {"glaucoma": Tally(30, 30)}
    assert (found.healthy_not_referred, found.eyes_turned_back) == (Tally(30, 32), 11)
    assert found.clearing.cleared == Tally(30, 71)


@pytest.mark.parametrize(
    "change",
    [
        lambda first, last: last.update(image=first["image"]),
        lambda first, last: last.update(patient=first["patient"], date="2026-01-01"),
        lambda first, last: last.update(patient=first["patient"], eye="R", split="calibration"),
        lambda first, last: last.update(blind="no"),
    ],
    ids=["a copy", "another visit", "a calibrating patient", "a grade that was not blind"],
)
def test_nothing_pads_the_count_of_eyes(table, validate, change):
    table.eyes(30, "glaucoma", split="test", blind="yes")
    change(table.rows[0], table.rows[-1])
    assert "positive eyes of the 30 needed" in validate(*ONLY_GLAUCOMA, status=1)


def test_without_patients_nothing_is_validated(table, validate):
    table.eyes(48, "glaucoma", patient="", eye="").eyes(48, patient="", eye="")
    assert "fill in the column `patient`" in validate(*ONLY_GLAUCOMA, status=1)


def test_a_second_site_adds_to_the_folder_and_other_weights_never_replace_it(
    table, validate, out, tmp_path
):
    table.eyes(30, "glaucoma", split="test").eyes(30, split="test")
    for site in ("north", "south"):
        validate(*ONLY_GLAUCOMA, "--site", site)
    sites = [validation.site for validation in Bundle.open(out).manifest.validations]
    assert sorted(sites) == ["north", "south", "validated"]
    assert "other weights" in validate(models=tiny_bundle(tmp_path / "new", bias=0.1), status=1)


def test_grades_are_evidence_only_at_their_own_site(table, validate, out):
    table.eyes(30, "glaucoma", split="test", site="south").eyes(30, split="test", site="south")
    assert "grades from south" in validate(*ONLY_GLAUCOMA, "--site", "default", status=1)
    validate(*ONLY_GLAUCOMA)
    assert {v.site for v in Bundle.open(out).manifest.validations} == {"south", "validated"}
    table.rows[0]["site"] = "north"
    assert "north and south" in validate(*ONLY_GLAUCOMA, status=1)
    assert "29 positive eyes" in validate(*ONLY_GLAUCOMA, "--site", "south", status=1)


def test_an_export_gives_its_site_and_sides_to_validation(clinic, tmp_path):
    clinic.screen(photograph(), site="south", eye_id="0042", patient_id="P1", laterality="R")
    doctor = Clinician(clinic, "south")
    doctor.grade(doctor.next_case())
    ZipFile(BytesIO(doctor.get("/v1/labels.zip").content)).extractall(tmp_path)
    [image] = read_labels(tmp_path / "labels.csv", DISEASES).images
    assert (image.site, image.identity.laterality) == ("south", "right")


def test_a_failure_leaves_no_bundle_that_contradicts_its_report(table, validate, out):
    table.eyes(30, "glaucoma", split="test").eyes(30, split="test")
    validate(*ONLY_GLAUCOMA)
    table.eyes(9, "glaucoma", shows=0.1, split="test")
    assert "lost its earlier evidence" in validate(*ONLY_GLAUCOMA, status=1)
    assert [v.site for v in Bundle.open(out).manifest.validations] == ["validated"]


def test_a_slip_in_the_command_is_named_before_any_image_is_screened(table, validate, out):
    for row in table.eyes(2).rows:
        del row["macular_edema"]
    assert "pass --without macular_edema" in validate(status=1)
    assert "None of the images" in validate(*ONLY_GLAUCOMA, "--images", out, status=1)
    assert not out.exists()


def test_git_ignores_patients_files_in_the_checkout(tmp_path):
    git = program("git", "git")
    subprocess.run([git, "init", "-q", tmp_path], check=True)
    shutil.copy(Path(__file__).parents[2] / ".gitignore", tmp_path)
    private = ["labels.zip", "labels.csv", "labels/images/a.dcm", "validated/report.html"]
    private += ["refused.csv", "elsewhere/P1.JPG", "copy/images/ab/cd/abcd", "copy/retina.db"]
    ours = ["app/sample/retina.jpg", "training/validation/report.html", "docs/eye.webp"]
    command = [git, "check-ignore", *private, *ours]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == private


def test_only_training_needs_torch_and_it_says_so(table, bundle, out):
    labels = str(table.eyes(3, "glaucoma").eyes(3).save())
    script = f"""
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name in ("torch", "timm", "cv2", "onnx", "accelerate"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch())
from training.cli import cli
given = [{labels!r}, "--models", {str(bundle)!r}]
cli(["evaluate", *given], standalone_mode=False)
cli(["validate", *given, "--out", {str(out)!r}], standalone_mode=False)
cli(["train", "shipped", "--data", ".", "--out", {str(out)!r}])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "AccCon" in result.stdout and (out / "report.html").exists()
    assert "[train]" in result.stderr and "Traceback" not in result.stderr
