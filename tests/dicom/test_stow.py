import pytest
from pydicom import Dataset

from tests.dicoms import STUDY, optos
from tests.pacs import related, stow
from tests.pictures import photograph, picture


def listed(response, sequence):
    assert response.headers["content-type"] == "application/dicom+json"
    return Dataset.from_json(response.json()).get(sequence, [])


def stored(response):
    return [item.ReferencedSOPInstanceUID for item in listed(response, "ReferencedSOPSequence")]


@pytest.mark.parametrize(("boundary", "quote"), [("a=b c", '"'), ("0f-" * 24 + "0", "")])
def test_ungradable_and_repeated_images_count_as_stored(clinic, boundary, quote):
    pictures = [picture(1), picture(2, poor=True), picture(1)]
    files = [optos(image, SOPInstanceUID=f"2.25.{n}") for n, image in enumerate(pictures)]
    response = stow(clinic, *files, boundary=boundary, quote=quote)
    assert (response.status_code, stored(response)) == (200, ["2.25.0", "2.25.1", "2.25.2"])
    assert clinic.report("P17-L")["visit"] == {"date": "2026-03-25", "images": 2, "gradable": 1}


def test_each_failure_is_listed_with_its_reason(clinic):
    bad = [
        optos(picture(2), SOPInstanceUID="2.25.2")[:-500],
        optos(picture(3), SOPInstanceUID="2.25.3", StudyInstanceUID="2.25.99"),
        photograph(),
    ]
    response = stow(clinic, *bad, optos(SOPInstanceUID="2.25.1"), study=STUDY)
    assert (response.status_code, stored(response)) == (202, ["2.25.1"])
    assert [
        (item.ReferencedSOPInstanceUID, item.FailureReason, item.TextValue.partition(":")[0])
        for item in listed(response, "FailedSOPSequence")
    ] == [("2.25.2", 0xC000, "truncated_image"), ("2.25.3", 0xA900, "other_study")]
    assert len(listed(response, "OtherFailuresSequence")) == 1
    assert stow(clinic, *bad, study=STUDY).status_code == 409


@pytest.mark.parametrize(
    ("kind", "body", "status"),
    [
        ("Multipart/Related; Type=application/dicom; Boundary=b", b"\r\n" + related(optos()), 200),
        ("multipart/related; boundary=b", b"A preamble\r\n" + related(optos()) + b"\r\nEnd", 200),
        ("multipart/related; boundary=b", related(optos())[:-10], 400),
        ("multipart/related; boundary=b", b"--b--", 400),
        ("multipart/related; boundary=b", b"", 400),
        ("", b"", 400),
        ("application/dicom", optos(), 415),
    ],
    ids=["case", "preamble", "cut", "no part", "empty", "nothing", "bare"],
)
def test_bodies_as_senders_write_them(clinic, kind, body, status):
    headers = clinic.headers("station") | {"Content-Type": kind}
    response = clinic.client.post("/dicom-web/studies", content=body, headers=headers)
    assert response.status_code == status, response.text


@pytest.mark.parametrize(
    ("accept", "status"),
    [
        ("", 200),
        ("application/json", 200),
        ("application/dicom+xml, Application/DICOM+JSON; q=0.5", 200),
        ("text/html, image/gif, *; q=.2, */*; q=.2", 200),
        ("application/dicom+xml", 406),
        ("*/*, application/dicom+json;q=0.0", 406),
    ],
)
def test_nothing_is_stored_for_a_sender_that_could_not_read_the_answer(clinic, accept, status):
    headers = {"Content-Type": "multipart/related; boundary=b", "Accept": accept}
    response = clinic.client.post(
        "/dicom-web/studies", content=related(optos()), headers=clinic.headers("station") | headers
    )
    assert response.status_code == status
    assert clinic.get("/v1/eyes/P17-L/report").is_success == (status == 200)
