import re
from datetime import timedelta

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from app.api.application import create_app
from app.pipeline.service import Service
from app.records.tables import now
from tests.clinician import Clinician
from tests.pictures import photograph


def test_ready_only_after_warm_up(make_settings):
    with Service.open(make_settings()) as service:
        client = TestClient(create_app(service))
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        with client:
            assert client.get("/readyz").json()["model"] == service.examiner.rulebook.bundle_id


def test_a_broken_database_gives_503_and_logs_no_id(clinic, caplog):
    eye_id = "secret-eye"
    with clinic.database.writing() as session:
        session.execute(text("ALTER TABLE eyes RENAME TO gone"))
    response = clinic.post(photograph(), eye_id=eye_id)
    assert (response.status_code, response.json()["code"]) == (503, "storage_unavailable")
    assert re.search("OperationalError|UndefinedTable", caplog.text) and eye_id not in caplog.text
    with clinic.database.writing() as session:
        session.execute(text("ALTER TABLE keys RENAME TO lost"))
    assert clinic.client.get("/readyz").status_code == 503


def test_metrics_count_the_work_and_name_no_eye(clinic):
    images = [photograph(1, glaucoma=0.9), photograph(2), photograph(3), photograph(4, poor=True)]
    clinic.screen(*images, images[0], b"", eye_id="secret-eye")
    clinic.report("secret-eye")
    clinic.get("/secret-eye")
    page = clinic.get("/metrics", role="metrics").text
    samples = {
        (sample.name.removeprefix("retina_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    expected = {
        ("requests_total", "GET", "/v1/eyes/{eye_id}/report", "200"): 1,
        ("images_total", "default", "station", "screened"): 3,
        ("images_total", "default", "station", "ungradable"): 1,
        ("score_count", "unknown", "glaucoma"): 3,
        ("compared_eyes_total",): 1,
        ("backlog_visits", "refer", "default"): 0,
        ("backlog_visits", "review", "default"): 1,
        ("rejections_total", "empty_file"): 1,
        ("duplicates_total",): 1,
        ("findings_total", "glaucoma", "present"): 1,
        ("inconsistent_eyes_total", "glaucoma"): 1,
        ("stage_seconds_count", "gate"): 5,
        ("stage_seconds_count", "detect"): 4,
        ("bundle_info", clinic.service.examiner.rulebook.bundle_id, "CPUExecutionProvider"): 1,
    }
    assert {key: samples.get(key) for key in expected} == expected
    assert "secret" not in page


def test_the_openapi_page_needs_nothing_from_outside(clinic):
    links = re.findall(r'(?:src|href)="([^"]+)"', clinic.client.get("/docs").text)
    assert len(links) == 3
    for link in links:
        assert "//" not in link and clinic.client.get(f"/{link}").status_code == 200
    schema = clinic.client.get("/openapi.json")
    referred = set(re.findall(r'#/components/schemas/([^"]+)', schema.text))
    assert referred <= schema.json()["components"]["schemas"].keys()
    answer = schema.json()["paths"]["/v1/screen"]["post"]["responses"]["200"]
    assert answer["content"]["application/json"]["example"]["eyes"][0]["recommendation"] == "refer"


def test_stations_past_the_limit_share_one_label(clinic, monkeypatch):
    monkeypatch.setattr("app.pipeline.metrics.MAX_STATIONS", 2)
    for seed, station in enumerate("abcda"):
        clinic.screen(photograph(seed), eye_id="e", station=station)
    page = clinic.get("/metrics", role="metrics").text
    counts = re.findall(r'retina_images_total.*station="(\w+)".* (\d)', page)
    assert dict(counts) == {"a": "2", "b": "1", "other": "2"}


def test_the_backlog_is_the_worklist(clinic):
    def backlog(measure, recommendation):
        labels = {"site": "default", "recommendation": recommendation}
        return clinic.service.metrics.registry.get_sample_value(f"retina_backlog_{measure}", labels)

    for age in (3, 9):
        day = str(now().date() - timedelta(age))
        clinic.screen(photograph(age, glaucoma=0.9), eye_id=f"ill {age}", captured_at=day)
        clinic.screen(photograph(age, poor=True), eye_id=f"poor {age}", captured_at=day)
    clinic.screen(photograph(poor=True), eye_id="still in the chair")
    Clinician(clinic).review("ill 9", "refer")
    assert [backlog("visits", each) for each in ("refer", "retake", "review")] == [1, 2, 0]
    assert backlog("age_seconds", "refer") // 86_400 in (3, 4)
