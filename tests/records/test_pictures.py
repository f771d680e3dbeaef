"""Rule 4, and originals that are lost."""

import csv
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest
from pydicom import uid

from app.records.images.store import place_of
from tests.clinician import Clinician, first_image
from tests.dicoms import as_bytes, parse, transcoded, wrap
from tests.histories import every_row
from tests.pacs import stow
from tests.paper import printed
from tests.pictures import encode, photograph, picture


def baseline(seed=0, **traits):
    image = picture(seed, **traits)
    return wrap(encode(image), image.size, uid.JPEGBaseline8Bit, SOPInstanceUID="2.25.1")


@pytest.mark.parametrize("order", [1, -1])
def test_one_instance_is_one_picture_in_any_transfer_syntax(clinic, order):
    first, second = [baseline(), transcoded(baseline())][::order]
    assert stow(clinic, first).status_code == 200
    receipt = clinic.screen(second)
    assert receipt["images"][0]["duplicate"] and receipt["eyes"][0]["visit"]["images"] == 1
    assert clinic.get(f"{first_image(receipt)}/original").content == first


def test_it_is_refused_under_another_eye(clinic):
    clinic.screen(baseline())
    other = parse(transcoded(baseline()))
    other.PatientID = "P18"
    assert clinic.post(as_bytes(other)).json()["code"] == "duplicate_conflict"


def test_a_reused_uid_hides_no_picture(clinic):
    clinic.screen(baseline(), baseline(1), baseline(glaucoma=0.9))
    assert clinic.report("P17-L")["visit"]["images"] == 3


def test_a_withdrawn_picture_may_be_sent_to_its_right_eye_alone(clinic):
    doctor = Clinician(clinic)
    image = first_image(clinic.screen(photograph(), eye_id="wrong", captured_at="2025-01-02"))
    doctor.post(f"{image}/withdraw", {})
    assert clinic.post(photograph(), eye_id="wrong").status_code == 409
    [sent] = clinic.screen(photograph(), eye_id="right")["images"]
    assert not sent["duplicate"]
    assert clinic.report("right")["visit"] == {"date": "2025-01-02", "images": 1, "gradable": 1}
    doctor.post(f"{image}/withdraw", {})
    assert clinic.post(photograph(), eye_id="wrong").status_code == 409


@pytest.mark.parametrize(
    "harm",
    [lambda file: file.unlink(), lambda file: file.write_bytes(photograph()[:900])],
    ids=["lost", "cut"],
)
@pytest.mark.parametrize(
    "again", [photograph(), encode(picture(), comment="x")], ids=["same", "edited"]
)
def test_a_lost_original_stops_nothing_else_and_is_mended_by_sending_it(clinic, harm, again):
    image, doctor = first_image(clinic.screen(photograph(), eye_id="e")), Clinician(clinic)
    [row] = every_row(clinic.database)["images"]
    clinic.screen(photograph(1), eye_id="e")
    doctor.grade(doctor.next_case())
    harm(clinic.service.store.folder / place_of(row.sha256))

    for view in ("original", "rendition"):
        answer = clinic.get(f"{image}/{view}")
        assert (answer.status_code, answer.json()["code"]) == (410, "original_lost")
    assert "Cannot be shown" in printed(clinic.get("/v1/eyes/e/report.pdf").content)
    archive = ZipFile(BytesIO(doctor.get("/v1/labels.zip").content))
    [kept], [lost] = (
        csv.DictReader(StringIO(archive.read(name).decode("utf-8-sig")))
        for name in ("labels.csv", "lost.csv")
    )
    assert archive.read(kept["image"]) == photograph(1) and row.id in lost["image"]

    assert clinic.screen(again, eye_id="e")["images"][0]["duplicate"]
    assert clinic.get(f"{image}/original").content == again
    assert len(list(clinic.service.store.folder.glob("??/??/*"))) == 2
