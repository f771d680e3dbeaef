import hashlib

import pytest
from sqlalchemy import inspect

from tests.clinician import Clinician, first_image
from tests.dicoms import optos
from tests.histories import every_report, every_row, make_history
from tests.pictures import photograph, picture

EMPTIED = {
    *("eyes", "visits", "revisions", "images", "results", "sources", "outbox", "imports"),
    *("reviews", "blind_grades", "openings", "corrections"),
}
KEPT = {"audit", "keys", "sessions", "bundles", "alembic_version"}


def erase(clinic, site="default", **whom):
    return clinic.client.post("/v1/erasures", json=whom, headers=clinic.headers("admin", site))


def files(clinic):
    return [path for path in clinic.service.settings.data_dir.rglob("*") if path.is_file()]


def test_erasure_knows_every_table(clinic):
    """Put a new table in one set. If it holds anything of a patient's, `make_history` fills it."""
    assert set(inspect(clinic.database.engine).get_table_names()) == EMPTIED | KEPT


def test_only_the_audit_log_remembers_an_erased_patient(clinic):
    receipts = make_history(clinic, "Q7391")
    for view in ("/v1/eyes/Q7391-L/report.pdf", f"{first_image(receipts[0])}/rendition"):
        assert clinic.get(view).is_success
    assert all(every_row(clinic.database)[table] for table in EMPTIED)
    erased = [
        (e["eye_id"], e["visits"], e["images"]) for e in erase(clinic, patient_id="Q7391").json()
    ]
    assert erased == [("Q7391-L", 2, 3), ("Q7391-R", 1, 1)]
    assert not any(every_row(clinic.database)[table] for table in EMPTIED)
    assert all(path.name.startswith("retina.db") for path in files(clinic))
    kept = b"".join(path.read_bytes() for path in files(clinic))
    for trace in (b"FamilyQ7391", b"scan-of", b"note on", b"not Q7391", b"2025-03-25"):
        assert trace not in kept
    entry, *earlier = clinic.get("/v1/audit", role="admin", eye_id="Q7391-L").json()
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
    del rows["audit"]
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
