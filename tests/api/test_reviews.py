import pytest

from tests.bundles import tiny_bundle
from tests.clinic import codes
from tests.clinician import Clinician, first_image
from tests.pictures import DISEASES, photograph

SITE = "validated"


@pytest.fixture
def doctor(clinic):
    return Clinician(clinic, SITE)


@pytest.fixture
def screen(clinic):
    return lambda *images, **fields: clinic.screen(*images, site=SITE, **fields)


def test_a_review_sets_the_recommendation_and_keeps_the_machines(screen, doctor):
    [before] = screen(photograph(glaucoma=0.9), eye_id="a/b")["eyes"]
    after = doctor.review("a/b", "no_referral", note=" Large disc.\r\nHealthy rim. ").json()
    assert (after["recommendation"], after["machine_recommendation"]) == ("no_referral", "refer")
    assert (after["consensus"], after["images"]) == (before["consensus"], before["images"])
    assert after["review"]["note"] == "Large disc.\nHealthy rim."
    assert doctor.worklist() == [] and doctor.worklist(show="reviewed") == ["a/b"]


@pytest.mark.parametrize(
    ("reviewed", "glaucoma", "then"),
    [
        ("no_referral", 0.1, "review"),
        ("retake", 0.1, "review"),
        ("refer", 0.1, "refer"),
        ("no_referral", 1.0, "refer"),
    ],
)
def test_an_image_after_a_review_reopens_the_visit(screen, doctor, reviewed, glaucoma, then):
    screen(photograph(), eye_id="e")
    doctor.review("e", reviewed, note="private")
    [report] = screen(photograph(1, glaucoma=glaucoma), eye_id="e")["eyes"]
    assert report["recommendation"] == then and "review_outdated" in codes(report)
    assert report["review"] is None, "A station does not read reviews."
    assert doctor.worklist() == ["e"]
    assert doctor.review("e", "no_referral").json()["review"]["number"] == 2
    assert doctor.worklist() == []


def test_a_repeated_picture_reopens_nothing(screen, doctor):
    screen(photograph(), eye_id="e")
    doctor.review("e", "refer")
    screen(photograph(), eye_id="e")
    assert doctor.worklist() == []


def test_a_review_of_what_the_visit_no_longer_is_is_refused(screen, doctor):
    [image] = screen(photograph(), eye_id="e")["images"]
    doctor.review("e", "refer")
    assert doctor.review("e", "no_referral", replaces=0).json()["code"] == "review_conflict"
    screen(photograph(1), eye_id="e")
    stale = doctor.review("e", "no_referral", gradable={image["image_id"]: True})
    assert (stale.status_code, stale.json()["code"]) == (409, "visit_changed")


def test_a_review_that_makes_no_sense_is_refused(screen, doctor):
    [image] = screen(photograph(), eye_id="e")["images"]
    for wrong in (
        {"findings": {"cataract": "present"}},
        {"gradable": {image["image_id"]: False}},
        {"note": "\0"},
        {"note": "x" * 2001},
        {"notes": "misspelt"},
    ):
        assert doctor.review("e", "refer", **wrong).status_code == 422
    assert doctor.worklist(show="reviewed") == []


def test_an_earlier_referral_is_named_until_it_is_reviewed(clinic, screen, doctor):
    screen(photograph(glaucoma=0.9), eye_id="e", captured_at="2025-01-01")
    screen(photograph(1), eye_id="e")
    assert codes(clinic.report("e", SITE)) == ["earlier_referral"] and doctor.worklist() == ["e"]
    doctor.review("e", "refer", date="2025-01-01")
    assert codes(clinic.report("e", SITE)) == ["earlier_finding"]
    assert doctor.worklist(until="2025-01-01") == []


def test_a_clinicians_retake_stays_open_until_a_later_visit(screen, doctor):
    screen(photograph(poor=True), eye_id="e", captured_at="2025-01-01")
    doctor.review("e", "retake", findings=dict.fromkeys(DISEASES))
    assert doctor.worklist() == doctor.worklist(show="reviewed") == ["e"]
    later = first_image(screen(photograph(1), eye_id="e"))
    assert doctor.worklist() == []
    doctor.post(f"{later}/withdraw", {})
    assert doctor.worklist() == ["e"]


def test_both_reports_follow_a_moved_image(clinic, screen, doctor):
    wrong = first_image(screen(photograph(glaucoma=1.0), photograph(1), eye_id="a"))
    to = {"patient_id": "P", "laterality": "OS", "reason": "Next patient's"}
    moved = doctor.post(f"{wrong}/move", to).json()
    assert moved == {"source": clinic.report("a", SITE), "destination": clinic.report("P-L", SITE)}
    assert [r["recommendation"] for r in moved.values()] == ["no_referral", "refer"]
    assert doctor.worklist() == ["P-L"]
    [entry] = doctor.get("/v1/eyes/a/chart").json()["corrections"]
    assert (entry["to_eye"], entry["reason"]) == ("P-L", "Next patient's")
    assert doctor.post(f"{wrong}/move", to).json()["code"] == "same_eye"


def test_a_move_that_contradicts_the_record_changes_nothing(clinic, screen, doctor):
    image = first_image(screen(photograph(), eye_id="a"))
    screen(photograph(1), eye_id="b", laterality="R")
    before = clinic.report("a", SITE)
    assert doctor.post(f"{image}/move", {"eye_id": "b", "laterality": "L"}).status_code == 409
    assert doctor.post(f"{image}/move", {"patient_id": "P"}).json()["code"] == "missing_eye"
    assert Clinician(clinic, "other").post(f"{image}/move", {"eye_id": "c"}).status_code == 404
    assert clinic.report("a", SITE) == before


def test_a_clinicians_referral_follows_its_image(screen, doctor):
    image = first_image(screen(photograph(), eye_id="a"))
    doctor.review("a", "refer", note="Naevus")
    for eye_id in ("b", "c"):
        report = doctor.post(f"{image}/move", {"eye_id": eye_id}).json()["destination"]
        assert (report["recommendation"], codes(report)) == ("review", ["referral_moved"])
        assert doctor.worklist() == [eye_id]


def test_a_move_after_a_swap_screens_the_visit_again(open_clinic, tmp_path):
    clinic = open_clinic()
    image = first_image(clinic.screen(photograph(), eye_id="a"))
    clinic.screen(photograph(1), eye_id="b")
    swapped = open_clinic(models=tiny_bundle(tmp_path / "other", bias=0.7))
    report = Clinician(swapped).post(f"{image}/move", {"eye_id": "b"}).json()["destination"]
    assert (report["revision"], report["recommendation"]) == (2, "refer")
    assert [i["findings"]["glaucoma"]["label"] for i in report["images"]] == ["present"] * 2


def test_a_withdrawn_image_is_kept_and_can_be_brought_back(clinic, screen, doctor):
    image = first_image(screen(photograph(glaucoma=0.9), eye_id="e"))
    assert doctor.post(f"{image}/withdraw", {"reason": "Whose?"}).json()["state"] == "empty"
    assert doctor.get("/v1/eyes/e/report").status_code == 404
    assert doctor.worklist() == [] and doctor.worklist(search="e") == ["e"]
    assert doctor.get(f"{image}/original").content == photograph(glaucoma=0.9)
    doctor.post(f"{image}/move", {"eye_id": "e"})
    assert clinic.report("e", SITE)["recommendation"] == "refer" and doctor.worklist() == ["e"]


def test_the_fellow_eye_is_the_same_persons(screen, doctor):
    screen(photograph(), patient_id="P", laterality="L", issuer="north")
    screen(photograph(1), patient_id="P", laterality="R")
    screen(photograph(2), patient_id="P", eye_id="stranger", issuer="south")
    fellows = doctor.get("/v1/eyes/P-L/chart").json()["fellow_eyes"]
    assert [fellow["eye_id"] for fellow in fellows] == ["P-R"]
