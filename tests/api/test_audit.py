from sqlalchemy import text

from tests.clinician import Clinician, first_image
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


def test_each_change_by_a_clinician_is_in_the_history_of_each_eye_that_it_touches(clinic):
    image = first_image(clinic.screen(photograph(), eye_id="a", captured_at="2025-01-02"))
    doctor = Clinician(clinic, name="Dr Ito")
    doctor.grade(doctor.next_case())
    doctor.review("a", "refer", note="private")
    doctor.post(f"{image}/move", {"eye_id": "b"})
    doctor.post(f"{image}/withdraw", {})

    def changes(eye_id):
        return [what for *_, what in entries(clinic, who="Dr Ito", action="changed", eye_id=eye_id)]

    assert changes("a") == [
        "a blind grade of the visit of 2025-01-02",
        "review 1 of the visit of 2025-01-02",
        "POST /v1/eyes/a/reviews",
        "an image moved out of the visit of 2025-01-02",
    ]
    assert changes("b") == [
        "an image moved into the visit of 2025-01-02",
        f"POST {image}/move",
        "an image withdrawn from the visit of 2025-01-02",
        f"POST {image}/withdraw",
    ]


def test_a_page_is_read_and_a_file_is_exported(clinic):
    clinic.screen(photograph(), eye_id="e")
    clinic.client.post("/sign-in", json={"key": clinic.key("clinician")})
    for path in ("/eyes/e", "/v1/eyes/e/report.fhir", "/v1/worklist.csv", "/v1/labels.zip"):
        clinic.client.get(path)
    actions = [action for _, action, _ in entries(clinic, who="clinician")]
    assert actions == ["changed", "read", "exported", "exported", "exported"]
    assert ("clinician", "read", "GET /eyes/e") in entries(clinic, eye_id="e")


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
