import hashlib
import random
import subprocess
from collections import Counter
from dataclasses import replace
from io import BytesIO

import pytest
from sqlalchemy import inspect, text

from app.api.routes import eyes
from app.pipeline.submission import Submission, Upload
from app.records import database, erasure
from app.records.access.audit import Action, AuditRow
from app.records.access.keys import Caller
from app.records.tables import EyeRow
from app.screening.identity import Identity
from app.screening.roles import Role
from tests.clinician import Clinician, first_image
from tests.dicoms import optos, transcoded
from tests.histories import every_report, every_row, make_history
from tests.pictures import photograph, picture
from tests.releases.record import baseline_dicom

EMPTIED = {
    *("eyes", "visits", "revisions", "images", "results", "sources", "outbox", "imports"),
    *("reviews", "blind_grades", "skips", "openings", "corrections", "instances", "counts"),
}
KEPT = {"audit", "keys", "sessions", "bundles", "secrets", "erased", "bookmarks", "alembic_version"}


def erase(clinic, site="default", **whom):
    return clinic.client.post("/v1/erasures", json=whom, headers=clinic.headers("admin", site))


def files(clinic):
    return [path for path in clinic.service.settings.data_dir.rglob("*") if path.is_file()]


def traces(clinic, *texts):
    """Read by another process: closing a SQLite file here would drop this one's locks on it."""
    patterns = [word for text in texts for word in ("-e", text)]
    command = ["grep", "-riaoF", *patterns, clinic.service.settings.data_dir]
    found = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    rows = str([tuple(row) for table in every_row(clinic.database).values() for row in table])
    return found + [text for text in texts if text.lower() in rows.lower()]


def test_erasure_knows_every_table(clinic):
    """Put a new table in one set. If it holds anything of a patient's, `make_history` fills it."""
    assert set(inspect(clinic.database.engine).get_table_names()) == EMPTIED | KEPT


def test_nothing_of_an_erased_patient_is_left(clinic):
    receipts = make_history(clinic, "Q7391")
    for view in ("/v1/eyes/Q7391-L/report.pdf", f"{first_image(receipts[0])}/rendition"):
        assert clinic.get(view).is_success
    clinic.get("/v1/worklist", search="q7391")
    clinic.get("/v1/eyes/q7391-l/report")
    clinic.get("/v1/audit", role="admin", eye_id="Q7391-R")
    assert all(every_row(clinic.database)[table] for table in EMPTIED)
    erased = [
        (e["eye_id"], e["visits"], e["images"]) for e in erase(clinic, patient_id="Q7391").json()
    ]
    assert erased == [("Q7391-L", 2, 3), ("Q7391-R", 1, 1)]
    assert not any(every_row(clinic.database)[table] for table in EMPTIED)
    assert all(path.name.startswith("retina.db") for path in files(clinic))
    entry, *earlier = clinic.get("/v1/audit", role="admin", eye_id="Q7391-L").json()
    assert clinic.get("/v1/eyes/Q7391-L/report").status_code == 404
    assert not traces(clinic, "Q7391", "scan-of", "note on", "2025-03-25")
    assert (entry["action"], entry["who"]) == ("erased", "admin")
    assert {(each["what"], each["image_id"]) for each in earlier} == {("(erased)", None)}


def test_no_one_else_loses_anything(clinic):
    content = photograph(99)
    make_history(clinic, "P1")
    make_history(clinic, "P17", seed=10)
    make_history(clinic, "P1", site="north")
    clinic.screen(content, eye_id="P1-L")
    twin = first_image(clinic.screen(content, eye_id="twin", site="north"))
    before = every_report(clinic.database)
    assert erase(clinic, eye_id="P1-L").is_success
    others = {visit: report for visit, report in before.items() if visit[:2] != ("default", "P1-L")}
    for visit in others:
        if visit[:2] == ("default", "P1-R"):
            others[visit] = replace(others[visit], fellow_eye="missing")
    assert every_report(clinic.database) == others
    assert clinic.get(f"{twin}/original", site="north").content == content
    assert erase(clinic, "north", eye_id="twin").is_success
    assert not clinic.service.store.has(hashlib.sha256(content).hexdigest())


def test_an_image_that_was_moved_away_is_kept_without_the_patients_name(clinic):
    receipt = clinic.screen(("Q7391.dcm", optos(PatientID="Q7391")))
    moving = {"patient_id": "P2", "laterality": "L", "reason": "not Q7391"}
    assert Clinician(clinic).post(f"{first_image(receipt)}/move", moving).is_success
    [eye] = erase(clinic, patient_id="Q7391").json()
    assert eye["moved_away"] == [receipt["images"][0]["image_id"]]
    assert clinic.get("/v1/eyes/P2-L/chart").json()["report"]["visit"]["images"] == 1
    rows = every_row(clinic.database)
    assert "Q7391" not in str([tuple(row) for table in rows.values() for row in table])


def test_a_patient_includes_the_eye_that_was_sent_by_its_id_alone(clinic):
    clinic.screen(photograph(1), eye_id="P1-L")
    clinic.screen(photograph(2), eye_id="P1-R", patient_id="someone else")
    assert [eye["eye_id"] for eye in erase(clinic, patient_id=" P1 ").json()] == ["P1-L"]


@pytest.mark.parametrize(
    ("site", "whom", "status"),
    [
        ("default", {}, 422),
        ("default", {"eye_id": "P17-L", "patient_id": "P17"}, 422),
        ("default", {"patient_id": "P%"}, 404),
        ("north", {"eye_id": "P17-L"}, 404),
        ("default", {"patient_id": "P17"}, 409),
    ],
)
def test_a_doubtful_erasure_is_refused(clinic, site, whom, status):
    clinic.screen(optos(PatientBirthDate="19500101"))
    clinic.screen(optos(picture(1), ImageLaterality="R", PatientBirthDate="19800101"))
    assert erase(clinic, site, **whom).status_code == status
    assert len(every_report(clinic.database)) == 2


def test_a_failed_erasure_can_be_asked_for_again(clinic, monkeypatch):
    def unplugged(_address):
        raise OSError

    clinic.screen(photograph(), eye_id="e")
    with monkeypatch.context() as patch:
        patch.setattr(clinic.service.store, "delete", unplugged)
        assert erase(clinic, eye_id="e").status_code == 503
    assert erase(clinic, eye_id="e").json()[0]["images"] == 1


def test_an_upload_that_races_an_erasure_keeps_its_file(clinic, monkeypatch):
    content, store = photograph(), clinic.service.store
    clinic.screen(content, eye_id="erased", site="north")

    def put_and_be_overtaken(file):
        monkeypatch.undo()
        address = store.put(file)
        assert erase(clinic, "north", eye_id="erased").is_success
        return address

    monkeypatch.setattr(store, "put", put_and_be_overtaken)
    image = first_image(clinic.screen(content, eye_id="kept"))
    assert clinic.get(f"{image}/original").content == content


@pytest.mark.sqlite
def test_what_crashes_left_goes_too(clinic):
    clinic.screen(optos(PatientID="Q7391"))
    folder, store = clinic.service.settings.data_dir, clinic.service.store
    store.put(BytesIO(optos(picture(1), PatientID="Q7391")))
    for leftover in ("images/partial/tmp1.partial", "tmpab_12345/retina.db"):
        (folder / leftover).parent.mkdir(exist_ok=True)
        (folder / leftover).write_text("Q7391")
    assert erase(clinic, patient_id="Q7391").is_success and not traces(clinic, "Q7391")


def test_an_upload_that_fails_leaves_no_file(clinic):
    clinic.key("station")
    with clinic.database.writing() as session:
        session.execute(text("ALTER TABLE results RENAME TO gone"))
    assert clinic.post(optos()).status_code == 503
    assert not list(clinic.service.store.folder.glob("??/??/*"))


@pytest.mark.sqlite
def test_no_page_of_a_busy_database_keeps_a_stale_copy(clinic):
    """SQLite moves rows between pages as they fill, and does not wipe where they were."""
    names = [f"Q{number}Z" for number in random.Random(0).sample(range(10**5, 10**6), 1500)]
    with clinic.database.writing() as session:
        for name in names:
            session.add(EyeRow(site="default", eye_id=f"{name}-L", patient_id=name))
            entry = {"who": "x", "action": Action.READ, "what": f"GET /eyes/{name}-L"}
            session.add(AuditRow(site="default", eye_id=f"{name}-L", **entry))
    command = ["grep", "-aoE", "Q[0-9]{6}Z", clinic.database.place]
    clinic.database.empty_the_log()
    copies = Counter(subprocess.check_output(command, text=True).split())
    scattered = [name for name, _ in copies.most_common(4)]
    assert all(erase(clinic, patient_id=name).is_success for name in scattered)
    assert not traces(clinic, *scattered)


@pytest.mark.sqlite
def test_an_erasure_is_not_done_while_a_reader_holds_the_log(clinic, monkeypatch):
    monkeypatch.setattr(database, "LOG_PATIENCE_SECONDS", 0.1)
    clinic.screen(optos(PatientID="Q7391"))
    with clinic.database.reading() as backup:
        backup.execute(text("SELECT * FROM eyes")).all()
        held = erase(clinic, patient_id="Q7391")
    assert (held.status_code, held.json()["code"]) == (503, "erasure_unfinished")
    assert erase(clinic, patient_id="Q7391").json() == [] and not traces(clinic, "Q7391")


@pytest.mark.sqlite
def test_a_disk_that_fills_after_the_commit_is_told_as_such(clinic, monkeypatch):
    def full(*_, **__):
        raise database.sqlite3.OperationalError("database or disk is full")

    clinic.screen(photograph(), eye_id="e")
    with monkeypatch.context() as patch:
        patch.setattr(database.sqlite3, "connect", full)
        assert erase(clinic, eye_id="e").json()["code"] == "erasure_unfinished"
    assert erase(clinic, eye_id="e").is_success


@pytest.mark.parametrize("lifted", [{"patient_id": "P1"}, {"eye_id": "P1-L"}])
def test_an_erased_picture_is_refused_until_an_admin_lifts_that(clinic, lifted):
    def lift(site):
        headers = clinic.headers("admin", site)
        return clinic.client.post("/v1/erasures/lift", json=lifted, headers=headers).status_code

    clinic.screen(sent := baseline_dicom(1, "P1"))
    clinic.screen(photograph(2), eye_id="P1-L")
    erase(clinic, patient_id="P1")
    assert lift("north") == 404
    for again in (
        clinic.post(sent),
        clinic.post(transcoded(sent)),
        clinic.post(photograph(2), eye_id="x"),
    ):
        assert (again.status_code, again.json()["code"]) == (409, "erased_picture")
    assert not list(clinic.service.store.folder.glob("??/??/*"))
    clinic.screen(sent, site="north")
    clinic.screen(photograph(3), patient_id="P1", laterality="L")
    assert lift("default") == 204
    clinic.screen(sent, photograph(2), eye_id="P1-L")
    assert every_report(clinic.database)["default", "P1-L", "2026-03-25"].visit.images == 1


def test_a_waiting_request_never_gets_the_visit_that_came_after_an_erasure(clinic, monkeypatch):
    async def wait_and_draw(request, work):
        erasure.erase(clinic.database, clinic.service.store, folder, admin, Identity("erased"))
        upload = Upload.of_bytes("a.jpg", photograph(1))
        clinic.service.screen(Submission("north", "x", Identity("secret"), [upload]))
        return work()

    folder, admin = clinic.service.settings.data_dir, Caller(1, "admin", Role.ADMIN, "default")
    clinic.screen(photograph(), eye_id="erased")
    [before] = every_row(clinic.database)["visits"]
    monkeypatch.setattr(eyes, "draw", wait_and_draw)
    assert clinic.get("/v1/eyes/erased/report.pdf").status_code == 404
    [after] = every_row(clinic.database)["visits"]
    assert after.id > before.id and after.eye_pk > before.eye_pk


@pytest.mark.parametrize("slip", [{"PatientID": "q7391"}, {"PatientID": "typo"}, {}])
def test_a_corrected_slip_keeps_nothing_of_an_erased_patient(clinic, slip):
    header = {"PatientID": "Q7391", "PatientName": "Unusual^Name"} | slip
    image = first_image(clinic.screen(optos(**header), **({} if slip else {"eye_id": "0042"})))
    right = {"patient_id": "Q7391", "laterality": "L" if slip else "R"}
    assert Clinician(clinic).post(f"{image}/move", right).is_success
    if not slip:
        clinic.screen(photograph(1), eye_id="0042", patient_id="owner", captured_at="2026-03-25")
    assert erase(clinic, patient_id="Q7391").is_success
    assert traces(clinic, "Q7391", "Unusual") == []


def test_a_misspelt_erasure_is_not_taken_for_a_repeat(clinic):
    clinic.screen(photograph(1), patient_id="P17", laterality="L")
    assert erase(clinic, patient_id="P17").is_success
    clinic.screen(photograph(2), patient_id="P17", laterality="L")
    assert erase(clinic, patient_id="p17").status_code == 404
    assert erase(clinic, eye_id="p17-l").status_code == 404
