import csv
from datetime import date
from io import StringIO

import pytest
from sqlalchemy import event

from app.records.access.keys import create_key
from app.records.visits import patient_list, worklist
from app.records.visits.worklist import Selection, read_places
from app.screening.roles import Role
from tests.clinician import Clinician
from tests.pictures import photograph


@pytest.fixture
def doctor(clinic):
    """With visits that arrived in the reverse of their order."""
    clinic.screen(photograph(0), eye_id="unvalidated", captured_at="2025-01-01")
    clinic.screen(photograph(1), photograph(2, glaucoma=0.5), eye_id="disagree")
    clinic.screen(photograph(3, poor=True), eye_id="retake today")
    clinic.screen(photograph(4, poor=True), eye_id="retake", captured_at="2025-03-01")
    clinic.screen(photograph(5, glaucoma=0.9), eye_id="refer new", patient_id="P17")
    clinic.screen(photograph(6, glaucoma=0.9), eye_id="refer old", captured_at="2025-02-01")
    clinic.screen(photograph(7, glaucoma=0.9), eye_id="refer elsewhere", site="north")
    return Clinician(clinic)


def test_referrals_come_first_and_the_only_unvalidated_last(doctor):
    assert doctor.worklist() == ["refer old", "refer new", "retake", "disagree", "unvalidated"]


def test_filters_and_search(doctor):
    assert doctor.worklist(recommendation="review") == ["disagree", "unvalidated"]
    assert doctor.worklist(since="2025-02-01", until="2025-03-01") == ["refer old", "retake"]
    assert doctor.worklist(recommendation="retake", show="all") == ["retake today", "retake"]
    assert doctor.worklist(search="refer") == ["refer new", "refer old"]
    assert doctor.worklist(search=" p1") == ["refer new"]
    assert doctor.worklist(search="%") == []
    for wrong in ({"after": "x"}, {"since": "03/04/2025"}, {"search": "\0"}):
        assert doctor.get("/v1/worklist", **wrong).status_code == 422


def test_a_search_that_leaves_eyes_out_says_so(doctor, monkeypatch):
    monkeypatch.setattr(worklist, "MAX_MATCHES", 1)
    page = doctor.get("/v1/worklist", search="retake").json()
    assert page["search_too_broad"] and page["visits"][0]["eye_id"] == "retake"
    assert doctor.get("/v1/worklist.csv", search="retake").status_code == 422


@pytest.mark.parametrize("show", ["open", "all"])
@pytest.mark.parametrize("limit", [1, 2, 5])
def test_pages_hold_each_visit_once(clinic, doctor, show, limit):
    for seed in range(10, 13):
        clinic.screen(photograph(seed), eye_id=f"same day {seed}", captured_at="2025-01-01")
    doctor.review("same day 11", "retake")
    eyes, after = [], ""
    while after is not None:
        page = doctor.get("/v1/worklist", show=show, limit=limit, after=after).json()
        assert 0 < len(page["visits"]) <= limit
        eyes, after = eyes + [visit["eye_id"] for visit in page["visits"]], page["next"]
    assert eyes == doctor.worklist(show=show)


@pytest.mark.sqlite
def test_no_query_reads_or_sorts_a_whole_table(clinic, doctor):
    for seed, side in enumerate("LR", 20):
        clinic.screen(photograph(seed), patient_id="P1", laterality=side)
    engine, queries = clinic.database.engine, set()
    event.listen(engine, "before_cursor_execute", lambda *call: queries.add(call[2:4]))
    for filters in ({}, {"show": "all", "after": "0_2025-02-01_1"}, {"since": "2025-02-01"}):
        doctor.worklist(**filters)
        doctor.get("/v1/worklist/patients", **filters)
    with clinic.database.reading() as session:
        read_places(session, Selection("default", date.max, clinic="Harbour"), 50)
    doctor.next_case()
    clinic.get("/v1/captures", "station")
    selects = [query for query in queries if query[0].startswith("SELECT")]
    with engine.connect() as connection:
        for sql, values in selects:
            plan = str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all())
            assert "SCAN" not in plan.replace("SCAN CONSTANT ROW", ""), sql
            if "visits.priority =" in sql and "visits.id IN" not in sql:
                assert "state=? AND priority=?" in plan and "TEMP B-TREE" not in plan
                assert ("visits.clinic =" in sql) == ("clinic=?" in plan)


def test_the_csv_follows_reviews_and_runs_no_formula(clinic):
    doctor = Clinician(clinic, name="@doctor")
    clinic.screen(photograph(glaucoma=0.9), eye_id="=1+1", patient_id="王;+1")
    clinic.screen(photograph(1, poor=True), eye_id="poor")
    doctor.review("=1+1", "no_referral", note='-2,"x"\n=3')
    content = doctor.get("/v1/worklist.csv", show="all").content
    assert content.startswith(b"\xef\xbb\xbf")
    poor, row = csv.DictReader(StringIO(content.decode("utf-8-sig")))
    assert (row["eye_id"], row["patient_id"], row["reviewer"]) == ("'=1+1", "王;'+1", "'@doctor")
    assert row["note"] == "'-2,\"x\"\n'=3"
    assert (row["recommendation"], row["glaucoma"]) == ("no_referral", "absent")
    assert (row["machine_recommendation"], row["machine_glaucoma"]) == ("refer", "present")
    assert poor["glaucoma"] == ""


@pytest.mark.parametrize("typed", ["mcdonald", "MCDONALD7-l", "ｍｃＤ"])
def test_search_takes_any_letter_case(clinic, typed):
    for seed, patient in enumerate(["McDonald7", "Mc-Donald", "Mc Donald8"]):
        clinic.screen(photograph(seed), patient_id=patient, laterality="L")
    assert Clinician(clinic).worklist(search=typed) == ["McDonald7-L"]


@pytest.mark.parametrize("counted", [400, 2])
@pytest.mark.parametrize("limit", [1, 2, 50])
def test_a_patient_stands_once_where_their_first_eye_does(clinic, monkeypatch, limit, counted):
    monkeypatch.setattr(patient_list, "MAX_COUNTED", counted)
    for seed, eye in enumerate(["A-R", "A-L", "B-R", "lone", "B-L", "C-R"]):
        clinic.screen(photograph(seed, glaucoma=0.9 if eye == "B-L" else 0.1), eye_id=eye)
    doctor, rows, after = Clinician(clinic), [], ""
    while after is not None:
        page = doctor.get("/v1/worklist/patients", limit=limit, after=after).json()
        assert page["more_remain"] or page["remaining"] == 4 - len(rows)
        rows += [[visit["eye_id"] for visit in row["visits"]] for row in page["patients"]]
        after = page["next"]
    assert rows == [["B-L", "B-R"], ["A-R", "A-L"], ["lone"], ["C-R"]]


def test_two_people_with_one_id_have_a_row_each(clinic):
    clinic.screen(photograph(), patient_id="P", laterality="L", issuer="North")
    clinic.screen(photograph(1), patient_id="P", laterality="R", issuer="South")
    rows = clinic.get("/v1/worklist/patients").json()["patients"]
    assert [len(row["visits"]) for row in rows] == [1, 1]
    assert "P-R" not in clinic.get("/eyes/P-L").text


def test_an_eye_that_only_implies_its_patient_joins_the_one_that_names_them(clinic):
    clinic.screen(photograph(), eye_id="Straße-L")
    clinic.screen(photograph(1), eye_id="right", patient_id="Straße", laterality="R")
    clinic.screen(photograph(2), eye_id="Q-L", patient_id="someone else")
    clinic.screen(photograph(3), eye_id="Q-R")
    rows = clinic.get("/v1/worklist/patients").json()["patients"]
    eyes = {row["patient_id"]: [visit["eye_id"] for visit in row["visits"]] for row in rows}
    assert eyes == {"Straße": ["Straße-L", "right"], "someone else": ["Q-L"], "Q": ["Q-R"]}


def test_the_clinic_filter(clinic, doctor):
    with clinic.database.writing() as session:
        key = create_key(session, "van", Role.STATION, clinic="Harbour")
    sent = {"files": {"image": photograph(9)}, "data": {"eye_id": "docked"}}
    clinic.client.post("/v1/screen", **sent, headers={"Authorization": f"Bearer {key}"})
    assert doctor.worklist(clinic="Harbour") == ["docked"]
    assert '"Harbour" selected' in doctor.get("/worklist", clinic="Harbour").text
