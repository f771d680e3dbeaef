from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import select

from app.pipeline.submission import Submission, Upload
from app.records.tables import ResultRow, RevisionRow, VisitRow
from app.screening.findings import DecisionRule
from app.screening.identity import Identity
from tests.bundles import evidence, tiny_bundle
from tests.clinic import codes
from tests.pictures import encode, photograph, picture

DAY = {"eye_id": "e", "captured_at": "2026-03-25"}


def at_once(clinic, requests):
    clinic.key("station")
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: clinic.post(request[0], **request[1]), requests))


def test_visits_never_mix_and_only_a_clinician_sees_earlier_ones(clinic):
    clinic.screen(photograph(1), eye_id="e", captured_at="2026-02-01")
    clinic.screen(photograph(2, glaucoma=0.9), eye_id="e", captured_at="2025-01-01")
    answer = clinic.post(photograph(3), **DAY)
    assert "2025-" not in answer.text and "2026-02" not in answer.text
    report = clinic.report("e")
    assert report["visit"] == {"date": "2026-03-25", "images": 1, "gradable": 1}
    assert [(visit["date"], visit["recommendation"]) for visit in report["earlier_visits"]] == [
        ("2026-02-01", "review"),
        ("2025-01-01", "refer"),
    ]
    assert codes(report) == ["not_validated", "earlier_referral"]
    assert clinic.report("e", date="2025-01-01")["recommendation"] == "refer"
    assert clinic.get("/v1/eyes/e/report", date="2025-01-02").status_code == 404


def test_the_same_picture_counts_once_and_keeps_its_first_visit(clinic):
    first = clinic.screen(photograph(), photograph(), **DAY)
    again = clinic.screen(encode(picture(), comment="new"), eye_id="e", captured_at="2026-04-01")
    assert [image["duplicate"] for image in first["images"] + again["images"]] == [
        False,
        True,
        True,
    ]
    assert again["eyes"] == first["eyes"] == [clinic.report("e")]
    assert again["eyes"][0]["visit"] == {"date": "2026-03-25", "images": 1, "gradable": 1}
    assert sum(path.is_file() for path in clinic.service.store.folder.rglob("*")) == 1


def test_an_old_picture_sent_again_does_not_reveal_its_visit(clinic):
    uploads, long_ago = [Upload.of_bytes("a", photograph())], datetime.now(UTC) - timedelta(days=9)
    clinic.service.screen(Submission("default", "station", Identity("e"), uploads, None, long_ago))
    clinic.screen(photograph(1), **DAY)
    assert clinic.screen(photograph(), eye_id="e")["eyes"] == []
    assert clinic.screen(photograph(1), eye_id="e", station="another")["eyes"] == []


def test_the_same_picture_under_another_eye_is_refused(clinic):
    clinic.screen(photograph(), eye_id="first-eye")
    response = clinic.post(photograph(), eye_id="f")
    assert (response.status_code, response.json()["code"]) == (409, "duplicate_conflict")
    assert "first-eye" not in response.text
    assert clinic.get("/v1/eyes/f/report").status_code == 404


@pytest.mark.parametrize(
    ("field", "first", "second"),
    [
        ("patient_id", "017", "17"),
        ("laterality", "L", "R"),
        ("issuer", "north", "south"),
        ("birth_date", "1960-01-02", "19600201"),
    ],
)
def test_an_eye_learns_what_it_lacks_and_refuses_a_contradiction(clinic, field, first, second):
    clinic.screen(photograph(1), **DAY)
    clinic.screen(photograph(2), **DAY, **{field: first})
    clinic.screen(photograph(3), **DAY)
    response = clinic.post(photograph(4), **DAY, **{field: second})
    assert response.status_code == 409 and field in response.json()["detail"]
    assert clinic.report("e")["visit"]["images"] == 3


def test_many_stations_at_once_give_the_report_that_one_would(open_clinic, tmp_path):
    images = [(f"{n}.jpg", photograph(n, glaucoma=n / 13, poor=n == 5)) for n in range(12)]
    alone, crowd = open_clinic(), open_clinic(data_dir=tmp_path / "crowd")
    alone.screen(*images, **DAY)
    answers = at_once(crowd, [(image, DAY) for image in reversed(images + images[:8])])
    assert {answer.status_code for answer in answers} == {200}
    assert crowd.report("e") == alone.report("e")


def test_of_contradictions_sent_at_once_one_wins(clinic):
    one_picture = [(photograph(), {"eye_id": f"e{n}"}) for n in range(8)]
    one_eye = [(photograph(n + 1), {"eye_id": "x", "patient_id": f"p{n}"}) for n in range(8)]
    for requests in (one_picture, one_eye):
        assert sorted(a.status_code for a in at_once(clinic, requests)) == [200] + [409] * 7


def test_a_swap_changes_no_report_until_an_image_joins_the_visit(open_clinic, tmp_path):
    old = open_clinic()
    old.screen(photograph(1), eye_id="e", captured_at="2025-01-01")
    old.screen(photograph(2), photograph(3), **DAY)
    before, earlier = old.report("e"), old.report("e", date="2025-01-01")

    new = open_clinic(models=tiny_bundle(tmp_path / "new", bias=0.6, validations=[evidence()]))
    new.screen(photograph(2), **DAY)
    assert new.report("e") == before

    new.screen(photograph(4), **DAY)
    after = new.report("e")
    assert (before["revision"], after["revision"]) == (1, 2) and after["model"] != before["model"]
    assert [(i["model"], i["findings"]["glaucoma"]["label"]) for i in after["images"]] == [
        (after["model"], "present")
    ] * 3
    assert new.report("e", date="2025-01-01") == earlier
    with new.database.reading() as session:
        results = session.scalars(select(ResultRow.bundle_id)).all()
        assert sorted(results) == sorted([before["model"], after["model"]] * 3)
        assert len(session.scalars(select(RevisionRow)).all()) == 3
        visit = session.scalars(select(VisitRow).filter_by(date=date(2026, 3, 25))).one()
        assert (visit.recommendation, visit.priority) == ("refer", 0)


def test_an_image_that_cannot_be_screened_again_is_never_dropped(open_clinic, tmp_path):
    open_clinic().screen(photograph(1, glaucoma=0.9, size=(600, 400)), **DAY)
    new = open_clinic(models=tiny_bundle(tmp_path / "new"), max_megapixels=0.1)
    assert new.post(photograph(2), **DAY).json()["code"] == "rescreen_failed"
    assert (new.report("e")["recommendation"], new.report("e")["revision"]) == ("refer", 1)


def test_a_site_has_its_own_thresholds_and_diseases(open_clinic, tmp_path):
    validation = evidence(rules={"macular_edema": DecisionRule(0.8)})
    clinic = open_clinic(models=tiny_bundle(tmp_path / "own", validations=[validation]))
    [report] = clinic.screen(photograph(macular_edema=0.7, glaucoma=0.9), **DAY)["eyes"]
    assert report["recommendation"] == "no_referral"
    assert list(report["consensus"]) == list(report["images"][0]["findings"]) == ["macular_edema"]
    assert "Glaucoma: not assessed." in report["scope"]["statements"]


def test_maps_are_kept_with_the_result(clinic):
    clinic.screen(photograph(glaucoma=1.0), **DAY)
    with clinic.database.reading() as session:
        heatmap = session.scalars(select(ResultRow)).one().maps["glaucoma"]
    assert (heatmap.box, len(heatmap.cells)) == ((0, 0, 192, 144), 48 * 48)
    assert heatmap.cells[0] < 50 and heatmap.cells[47] > 240
