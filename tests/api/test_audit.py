from sqlalchemy import text

from tests.dicoms import optos
from tests.pacs import stow
from tests.pictures import photograph


def entries(clinic, site="default", **filters):
    found = clinic.get("/v1/audit", role="admin", site=site, **filters).json()
    return [(entry["who"], entry["action"], entry["what"]) for entry in reversed(found)]


def test_an_eyes_history_says_who_did_what(clinic):
    [image] = clinic.screen(optos(), station="room-2")["images"]
    stow(clinic, optos())
    clinic.screen(photograph(1), eye_id="another")
    clinic.report("P17-L", date="2026-03-25")
    original = f"/v1/images/{image['image_id']}/original"
    clinic.get(original)
    clinic.get(original, role="station")
    assert entries(clinic, eye_id="P17-L") == [
        ("room-2", "sent", "an image of 2026-03-25"),
        ("station", "sent", "a repeat of an image of 2026-03-25"),
        ("clinician", "read", "GET /v1/eyes/P17-L/report?date=2026-03-25"),
        ("clinician", "exported", f"GET {original}"),
        ("station", "refused", f"GET {original}"),
    ]
    assert entries(clinic, who="room-2")[-1] == ("room-2", "sent", "POST /v1/screen")
    assert entries(clinic, site="south") == []


def test_the_log_is_paged(clinic):
    for n in range(3):
        clinic.get(f"/v1/eyes/{n}/report")
    clinic.get("/metrics", role="metrics")
    newest = clinic.get("/v1/audit", role="admin", limit=2).json()
    assert [entry["eye_id"] for entry in newest] == ["2", "1"]
    assert entries(clinic, before=newest[-1]["id"]) == [
        ("clinician", "refused", "GET /v1/eyes/0/report")
    ]


def test_nothing_is_shown_that_cannot_be_recorded(clinic):
    clinic.screen(photograph(), eye_id="e")
    with clinic.database.writing() as session:
        session.execute(text("ALTER TABLE audit RENAME TO gone"))
    assert clinic.get("/v1/eyes/e/report").status_code == 503
