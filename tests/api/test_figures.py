from csv import DictReader
from datetime import timedelta
from io import StringIO

import pytest
from hypothesis import given, strategies
from sqlalchemy import delete, update

from app.records.tables import ImageRow, now
from app.records.visits.counts import count_uncounted, counts
from app.screening.figures import Counts, figures_of
from tests.clinician import Clinician, first_image
from tests.dicoms import optos
from tests.pictures import photograph, picture

SITE, YEAR = "validated", {"since": "2026-01-01", "until": "2026-12-31"}


def figures(clinic, /, **query):
    answer = clinic.get("/v1/figures", site=SITE, **YEAR | query).raise_for_status().json()
    return {row["group"]: row for row in answer["groups"]} | {"all": answer["total"]}


@pytest.fixture
def clinic(open_clinic, graded_bundle, run):
    """Five visits: cleared, cleared after a retake, ungradable, urgent, and referred in vain."""
    clinic = open_clinic(models=graded_bundle)
    for station, place in (("a", "Harbour"), ("b", "=Hill"), ("c", "harbour")):
        clinic.key("station", SITE, station)
        assert run("keys", "place", station, "--clinic", place).exit_code == 0
    for seed, (eye, station, who, day, traits) in enumerate(
        [
            ("clear", "a", "Ann", "01-05", {}),
            ("again", "a", "Ann", "01-05", {"poor": True}),
            ("again", "c", "<b>Bo", "01-05", {}),
            ("poor", "b", "", "01-31", {"poor": True}),
            ("urgent", "b", "Ann", "03-01", {"grade": "severe"}),
            ("wrong", "b", "Ann", "03-01", {"glaucoma": 1}),
        ]
    ):
        named = {"eye_id": eye, "station": station, "photographer": who}
        clinic.screen(photograph(seed, **traits), site=SITE, captured_at=f"2026-{day}", **named)
    with clinic.database.writing() as session:
        session.execute(update(ImageRow).values(received_at=now() - timedelta(hours=10)))
    first, second = (Clinician(clinic, SITE, name) for name in ("first", "second"))
    first.review("urgent", "refer", findings={"diabetic_retinopathy": "present"})
    first.review("wrong", "refer", findings={"glaucoma": "present"})
    second.review("wrong", "no_referral")
    return clinic


def test_the_figures_are_what_one_would_count_by_hand(clinic):
    found = figures(clinic)
    assert list(found) == ["2026-01", "2026-03", "all"]
    assert {name: value for name, value in found["all"].items() if name != "counts"} == {
        "group": None,
        "ungradable_rate": pytest.approx(2 / 6, abs=1e-6),
        "retake_rate": 0.2,
        "referral_rate": 0.2,
        "urgent_rate": 0.2,
        "cleared_share": 0.4,
        "median_hours_to_final": 0,
        "p90_hours_to_final": 10,
        "agreement_with_models": 0.5,
        "agreement_between_clinicians": 0,
    }
    assert found["2026-01"]["agreement_with_models"] is None
    grader = Clinician(clinic, SITE, "grader")
    while case := grader.next_case():
        grader.grade(case).raise_for_status()
    opinions = figures(clinic)["all"]["counts"]
    assert (opinions["second_opinions"], opinions["second_opinions_agreed"]) == (3, 1)


def test_an_image_counts_for_whoever_took_it_and_a_visit_once(clinic):
    def counted(**query):
        rows = figures(clinic, **query).items()
        return {g: [r["counts"][n] for n in ("visits", "images", "ungradable")] for g, r in rows}

    everyone = {"all": [5, 6, 2]}
    by_person = {"Ann": [4, 4, 1], "<b>Bo": [0, 1, 0], None: [1, 1, 1]}
    assert counted(by="photographer") == by_person | everyone
    assert counted(by="clinic") == {"=Hill": [3, 3, 1], "Harbour": [2, 3, 1]} | everyone
    assert list(counted(by="station", clinic="Harbour")) == ["a", "c", "all"]
    assert counted(since="2026-01-31", until="2026-01-31")["all"] == [1, 1, 1]
    assert clinic.get("/v1/figures", **YEAR).json()["groups"] == []


def test_withdrawn_and_imported_images_count_for_nothing(clinic, run, tmp_path, graded_bundle):
    before = figures(clinic)
    receipt = clinic.screen(optos(picture(20), OperatorsName="Doe^Jo\\Roe^Al"), site=SITE)
    assert "Doe, Jo" in figures(clinic, by="photographer")
    Clinician(clinic, SITE).post(f"{first_image(receipt)}/withdraw", {})
    (tmp_path / "old").mkdir()
    (tmp_path / "old/a.dcm").write_bytes(optos(picture(21), PatientID="old"))
    assert run("import", "old", "--site", SITE, RETINA_MODELS=str(graded_bundle)).exit_code == 0
    assert figures(clinic) == before


def test_an_upgrade_counts_the_visits_on_record(clinic):
    before = figures(clinic)["2026-03"]
    with clinic.database.writing() as session:
        session.execute(delete(counts))
        count_uncounted(session)
    assert figures(clinic)["2026-03"] == before


def test_the_spreadsheet_and_the_page_keep_names_as_text(clinic):
    sheet = clinic.get("/v1/figures.csv", site=SITE, by="clinic", **YEAR).text.lstrip("\ufeff")
    rows = [(row["clinic"], row["cleared_share"]) for row in DictReader(StringIO(sheet))]
    assert rows == [("'=Hill", "0.0"), ("Harbour", "1.0")]
    page = clinic.get("/figures", site=SITE, by="photographer", **YEAR).text
    assert "&lt;b&gt;Bo" in page and "March 2026: 50.0%, of 2" in page and "Feb ’26" in page
    assert "No visits in these days" in clinic.get("/figures", until="2001-01-01").text
    for wrong in ({"by": "eye"}, {"since": "soon"}, {"since": "2026-02-01", "until": "2026-01-01"}):
        answer = clinic.get("/v1/figures", **wrong)
        assert answer.status_code == 422 and next(iter(wrong.values())) in answer.text


@given(strategies.lists(strategies.integers(0, 50), min_size=1))
def test_the_median_wait_is_the_lower_middle_one(hours):
    waits = {60 * each: hours.count(each) for each in hours}
    middle = sorted(hours)[(len(hours) - 1) // 2]
    assert figures_of(None, Counts(), waits).median_hours_to_final == middle
