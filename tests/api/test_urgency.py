import pytest

from tests.clinic import codes
from tests.clinician import Clinician, first_image, grade_of
from tests.pictures import photograph

DR, OTHER, SITE = "diabetic_retinopathy", "other_abnormality", "validated"


@pytest.fixture
def clinic(open_clinic, graded_bundle):
    return open_clinic(models=graded_bundle)


@pytest.fixture
def doctor(clinic):
    return Clinician(clinic, SITE)


def outcome(report):
    return report["recommendation"], report["urgency"]


def test_each_finding_has_its_outcome_and_its_place_in_the_worklist(clinic, doctor):
    cases = [
        ([{"grade": "severe"}, {}, {}], "refer", "urgent", "severe_retinopathy"),
        ([{OTHER: 0.9, "glaucoma": 0.9}], "refer", "routine", "finding_present"),
        ([{OTHER: 0.9}, {}, {}], "review", None, OTHER),
        ([{"grade": "moderate"}], "refer", "routine", "finding_present"),
        ([{"poor": True}], "retake", None, "no_gradable_image"),
        ([{"grade": "mild"}], "review", None, "mild_retinopathy"),
    ]
    for n, (images, recommendation, urgency, code) in reversed(list(enumerate(cases))):
        files = [photograph(10 * n + k, **traits) for k, traits in enumerate(images)]
        [report] = clinic.screen(*files, eye_id=str(n), site=SITE, captured_at="2026-03-25")["eyes"]
        assert (*outcome(report), codes(report)[0]) == (recommendation, urgency, code)
    [report] = clinic.screen(photograph(99), eye_id="healthy", site=SITE)["eyes"]
    assert (*outcome(report), report["consensus"][DR]["grade"]) == ("no_referral", None, "none")
    assert doctor.worklist() == list("012345")
    assert doctor.worklist(recommendation="review") == ["2", "5"]
    assert doctor.worklist(after=doctor.get("/v1/worklist", limit=1).json()["next"])[0] == "1"


def test_a_bundle_with_no_grades_refers_any_retinopathy_and_gives_no_urgency(open_clinic):
    [report] = open_clinic().screen(photograph(grade="mild"), eye_id="e")["eyes"]
    assert (*outcome(report), report["consensus"][DR]["grade"]) == ("refer", None, None)


def test_a_review_keeps_urgency_unless_it_says_otherwise(clinic, doctor):
    clinic.screen(photograph(grade="severe"), eye_id="e", site=SITE)
    found = {"findings": {DR: "present"}}
    for changes, urgency in [
        ({}, "urgent"),
        ({"urgency": "routine"}, "routine"),
        ({}, "routine"),
        ({"grades": {DR: "proliferative"}}, "urgent"),
    ]:
        assert outcome(doctor.review("e", "refer", **found, **changes).json()) == ("refer", urgency)
    assert outcome(doctor.review("e", "no_referral").json()) == ("no_referral", None)


def test_a_clinicians_urgency_outlives_a_new_image_and_follows_a_moved_one(clinic, doctor):
    image = first_image(clinic.screen(photograph(), eye_id="e", site=SITE))
    doctor.review("e", "refer", urgency="urgent")
    [report] = clinic.screen(photograph(1), eye_id="e", site=SITE)["eyes"]
    assert outcome(report) == ("refer", "urgent")
    moved = doctor.post(f"{image}/move", {"eye_id": "f"}).json()
    assert outcome(moved["destination"]) == ("refer", "urgent")


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"grades": {DR: "dreadful"}}, "not 'dreadful'"),
        ({"grades": {"glaucoma": "mild"}}, "'glaucoma' has no grades"),
        ({"grades": {DR: "severe"}}, "graded severe, but its finding is absent"),
        ({"urgency": "urgent"}, "Only a referral"),
    ],
)
def test_a_review_that_makes_no_sense_is_refused(clinic, doctor, changes, named):
    clinic.screen(photograph(), eye_id="e", site=SITE)
    answer = doctor.review("e", "no_referral", **changes)
    assert answer.status_code == 422 and named in answer.json()["detail"]


def test_a_severe_blind_grade_is_urgent_though_a_review_found_it_mild(clinic, doctor):
    clinic.screen(photograph(), eye_id="e", site=SITE)
    doctor.review("e", "no_referral", findings={DR: "present"}, grades={DR: "mild"})
    grader = Clinician(clinic, SITE, "grader")
    case = grader.next_case()
    grade = grade_of(case["images"], **{DR: "present"}) | {"grades": {DR: "proliferative"}}
    assert grader.post(f"/v1/grading/{case['case_id']}", grade).status_code == 204
    report = clinic.report("e", SITE)
    assert outcome(report) == ("refer", "urgent")
    assert "graded proliferative" in report["reasons"][0]["message"]


def test_a_grader_can_flag_another_abnormality_that_the_models_do_not_look_for(open_clinic):
    clinic = open_clinic()
    clinic.screen(photograph(), eye_id="tumour")
    doctor = Clinician(clinic)
    case = doctor.next_case()
    clinic.screen(photograph(1, glaucoma=0.9), eye_id="glaucoma", captured_at="2026-03-25")
    assert doctor.grade(case, other_abnormality="present").status_code == 204
    assert doctor.worklist() == ["tumour", "glaucoma"]
