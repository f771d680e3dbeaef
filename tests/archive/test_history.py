import pytest

from app.records.grades.labels import blind_labels
from app.records.visits.reports import eye_report
from app.screening.dispatch import History
from tests.clinic import codes
from tests.clinician import Clinician
from tests.histories import every_row
from tests.pictures import photograph

DR = "diabetic_retinopathy"


@pytest.fixture
def clinic(open_clinic, graded_bundle):
    return open_clinic(models=graded_bundle)


@pytest.fixture
def take(run, clinic, graded_bundle, tmp_path):
    """Imports a table. An image's name is its seed and the grade that the models give it."""

    def take(table, *options):
        (folder := tmp_path / "photos").mkdir(exist_ok=True)
        for name in (cell for cell in table.replace("\n", ",").split(",") if ".jpg" in cell):
            seed, grade = name.removesuffix(".jpg").split("-")
            if not (folder / name).exists():
                (folder / name).write_bytes(photograph(int(seed), grade=grade))
        (tmp_path / "t.csv").write_text(table)
        options = (*options, "--images", "photos")
        return run("import", "t.csv", *options, RETINA_MODELS=str(graded_bundle))

    return take


def test_an_eye_that_was_ungradable_for_one_disease_is_not_cleared_by_another(take, clinic):
    take("image,eye,date,dr_grade,glaucoma\n1-none.jpg,e,2025-01-02,U,absent\n")
    assert clinic.report("e")["recommendation"] == "retake"


def test_graded_visits_are_history_unless_the_latest_is_urgent_and_was_not_referred(take, clinic):
    done = take(
        "image,eye,date,dr_grade\n"
        "1-severe.jpg,missed,2025-01-02,R1M0\n"
        "2-severe.jpg,seen-since,2024-01-02,R0\n"
        "3-none.jpg,seen-since,2025-01-02,R0\n"
        "4-severe.jpg,referred,2025-01-02,R2\n"
        "5-moderate.jpg,mild,2025-01-02,1\n"
        "6-none.jpg,poor,2025-01-02,U\n"
        "7-severe.jpg,ungraded,2025-01-02,\n"
    )
    assert done.exit_code == 0 and "6 graded, 0 graded blind, 1 with no grade" in done.stderr
    clinic.screen(photograph(8), eye_id="today")
    assert Clinician(clinic).worklist() == ["missed", "today", "ungraded"]
    assert codes(clinic.report("missed"))[0] == "urgent_in_history"
    referred = clinic.report("referred")
    assert (referred["recommendation"], referred["history"]) == ("refer", True)
    assert (referred["review"]["grades"], referred["review"]["at_most"]) == (
        {DR: "moderate"},
        {DR: "severe"},
    )
    with clinic.database.reading() as session:
        assert not History.REVIEWED.allows(eye_report(session, "default", "referred"))
        assert blind_labels(session, "default") == []
    [later] = clinic.screen(photograph(9), eye_id="missed")["eyes"]
    assert "earlier_finding" in codes(later) and not later["history"]
    assert clinic.report("missed", date="2025-01-02")["state"] == "reviewed"


def test_a_row_a_patient_is_kept_once_and_a_corrected_grade_replaces_it(take, clinic):
    table = "ID,Left Fundus,Right Fundus,Left DR,Right DR\nP,1-none.jpg,2-none.jpg,no,{}\n"
    options = ["--column", "DR=dr_grade", "--map", "dr_grade:no=0,bad=4", "--date", "2025-01-02"]
    assert take(table.format("no"), *options, "--blind").exit_code == 0
    before = every_row(clinic.database)
    assert take(table.format("no"), *options, "--blind").exit_code == 0
    assert every_row(clinic.database) == before
    assert take(table.format("bad"), *options, "--blind").exit_code == 0
    patient = clinic.get("/v1/patients/P/report").json()
    assert (patient["recommendation"], patient["urgency"]) == ("refer", "urgent")
    assert patient["history"] and Clinician(clinic).worklist() == []
    with clinic.database.reading() as session:
        found = {label.eye.eye_id: label.grade.grades for label in blind_labels(session, "default")}
    assert found == {"P-L": {DR: "none"}, "P-R": {DR: "proliferative"}}
    Clinician(clinic).review("P-R", "refer")
    assert "visit_in_use" in take(table.format("no"), *options).stdout


@pytest.mark.parametrize(
    ("grade", "options", "named"),
    [
        ("dreadful", [], "'dreadful'"),
        ("1", ["--column", "MRN=patient"], "--column mrn=patient"),
        ("1", ["--map", "glaucoma:Y=present"], "--map glaucoma"),
    ],
)
def test_a_table_that_would_be_misread_imports_nothing(take, clinic, grade, options, named):
    done = take(f"image,eye,date,dr_grade\n1-none.jpg,e,2025-01-02,{grade}\n", *options)
    assert done.exit_code and named in done.stderr
    assert not every_row(clinic.database)["images"]


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ("image,eye,glaucoma\n1-none.jpg,e,0\n2-none.jpg,e,1\n", "grade_conflict"),
        ("id,left_image,right_image,dr_grade,glaucoma\nP,1-none.jpg,2-none.jpg,0,1\n", "grade_of"),
    ],
)
def test_a_grade_that_is_in_doubt_leaves_its_visit_open(take, clinic, table, code):
    assert code in take(table, "--date", "2025-01-02").stdout
    assert Clinician(clinic).worklist() and not every_row(clinic.database)["reviews"]


def test_a_folder_takes_no_option_of_a_table(run):
    assert "need a table" in run("import", ".", "--blind").stderr


def test_screen_and_compare_carry_grades_and_urgency(run, clinic, bundle, graded_bundle, tmp_path):
    (tmp_path / "a.jpg").write_bytes(severe := photograph(grade="severe"))
    for option, said in [
        ([], "severe or worse (urgent)"),
        (["--csv"], ",severe,urgent"),
        (["--json"], '"urgency":"urgent"'),
    ]:
        assert said in run("screen", "a.jpg", *option, RETINA_MODELS=str(graded_bundle)).stdout
    clinic.screen(severe, eye_id="e")
    compared = run("compare", str(bundle))
    assert "urgency: urgent to not urgent" in compared.stdout
    assert "no longer be urgent: 1" in compared.stderr


def test_a_row_of_another_site_is_not_filed_here(take, clinic):
    clinic.key("station", "south")
    done = take(
        "image,eye,date,site\n"
        "1-none.jpg,ours,2025-01-02,default\n"
        "2-none.jpg,theirs,2025-01-02,South\n"
        "3-none.jpg,a-clinics,2025-01-02,Harbour\n"
    )
    assert "2-none.jpg,other_site" in done.stdout and "--site south" in done.stdout
    assert sorted(Clinician(clinic).worklist()) == ["a-clinics", "ours"]


def test_a_tables_patient_and_side_find_the_eye_under_the_sites_own_id(take, clinic):
    clinic.screen(photograph(1), eye_id="0042", patient_id="P", laterality="L")
    done = take("image,patient,side,date,glaucoma,DR\n2-none.jpg,P,L,2025-01-02,1,4\n")
    assert done.exit_code == 0 and "The grades are of glaucoma, and of nothing else." in done.stderr
    assert clinic.report("0042", date="2025-01-02")["recommendation"] == "refer"
