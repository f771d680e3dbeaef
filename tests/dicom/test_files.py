import pytest

from tests.dicoms import near_forms, optos
from tests.pictures import encode, photograph, picture


def test_the_header_gives_patient_side_and_time(open_clinic):
    clinic = open_clinic(time_zone="Australia/Sydney")
    left = optos(picture(1, glaucoma=0.9))
    right = optos(picture(2), ImageLaterality="R", AcquisitionDateTime="202603252300+0000")
    answer = clinic.screen(left, right)
    assert [(r["eye_id"], r["laterality"], r["visit"]["date"]) for r in answer["eyes"]] == [
        ("P17-L", "left", "2026-03-25"),
        ("P17-R", "right", "2026-03-26"),
    ]
    assert clinic.report("P17-L")["recommendation"] == "refer"
    original = clinic.get(f"/v1/images/{answer['images'][0]['image_id']}/original")
    assert (original.content, original.headers["content-type"]) == (left, "application/dicom")


def test_a_patient_id_is_read_in_the_files_character_set(clinic):
    for seed, charset in enumerate(["ISO_IR 100", "ISO_IR 192"]):
        clinic.screen(optos(picture(seed), SpecificCharacterSet=charset, PatientID="Ø 017"))
    assert clinic.report("Ø 017-L")["visit"]["images"] == 2


@pytest.mark.parametrize(
    ("elements", "fields", "status", "code"),
    [
        ({}, {"patient_id": "P18"}, 409, "identity_conflict"),
        ({}, {"laterality": "OD"}, 409, "identity_conflict"),
        ({}, {"birth_date": "1961-01-01"}, 409, "identity_conflict"),
        ({"ImageLaterality": "B"}, {"eye_id": "e"}, 422, "both_eyes"),
        ({"PatientID": ""}, {"eye_id": "e"}, 422, "missing_patient"),
        ({"ImageLaterality": None}, {}, 422, "missing_eye"),
        ({"AcquisitionDateTime": "29990101"}, {}, 422, "future_date"),
    ],
)
def test_a_doubtful_header_is_refused_with_the_reason(clinic, elements, fields, status, code):
    response = clinic.post(optos(**elements), **fields)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert not clinic.service.store.folder.exists()


def test_an_export_and_its_dicom_count_once(clinic):
    eye = {"patient_id": "P17", "laterality": "L", "captured_at": "2026-03-25"}
    clinic.screen(photograph(), encode(picture(1), "PNG"), **eye)
    answer = clinic.screen(near_forms(picture())["baseline"], optos(picture(1)))
    assert [image["duplicate"] for image in answer["images"]] == [True, True]
