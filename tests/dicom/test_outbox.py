from datetime import timedelta
from threading import Event

import pytest
from sqlalchemy import update

from app.delivery.outbox import Unreachable
from app.dicom.outbox import PacsOutbox
from app.records.results.outbox import OutboxRow
from app.records.tables import now
from app.screening.header import Header
from tests.clinician import Clinician, first_image
from tests.dicoms import STUDY, optos, parse
from tests.pacs import Archive
from tests.paper import printed
from tests.pictures import encode, photograph, picture

EYE = {"patient_id": "P17", "laterality": "L", "captured_at": "2026-03-25"}


@pytest.fixture
def archive():
    with Archive().running() as archive:
        yield archive


@pytest.fixture
def clinic(open_clinic, archive):
    return open_clinic(pacs={"default": archive.address}, pacs_quiet_seconds=0)


def send(clinic, archive):
    """The documents that one round of the outbox brings."""
    before = len(archive.documents)
    PacsOutbox(clinic.service, "default", Event()).send_due()
    return archive.documents[before:]


def wind_back(clinic, **times):
    with clinic.database.writing() as session:
        session.execute(update(OutboxRow).values(**times))


def text(document):
    return printed(document.EncapsulatedDocument[: document.EncapsulatedDocumentLength])


def test_one_report_goes_to_the_study_once_the_visit_is_quiet(open_clinic, archive):
    clinic = open_clinic(pacs={"default": archive.address})
    clinic.screen(optos(picture(1), SOPInstanceUID="2.25.1", SpecificCharacterSet="ISO_IR 100"))
    wind_back(clinic, changed_at=now() - timedelta(hours=1))
    clinic.screen(optos(picture(2, glaucoma=1), SOPInstanceUID="2.25.2"))
    clinic.screen(optos(), site="another")
    assert send(clinic, archive) == []
    wind_back(clinic, changed_at=now() - timedelta(seconds=301))
    [document] = send(clinic, archive)
    assert (document.StudyInstanceUID, document.AccessionNumber) == (STUDY, "A42")
    assert (document.PatientID, document.PatientName) == ("P17", "Müller^Zoë")
    assert document.DocumentTitle == "Retina Screen left eye 2026-03-25 #1"
    sources = [item.ReferencedSOPInstanceUID for item in document.SourceInstanceSequence]
    assert sources == ["2.25.1", "2.25.2"]
    assert "P17-L" in text(document) and "Refer" in text(document)
    [entry] = clinic.get("/v1/audit", role="admin", who="outbox").json()
    assert (entry["action"], entry["eye_id"]) == ("exported", "P17-L")


@pytest.mark.parametrize(
    ("declared", "written"),
    [
        (None, "王晓东17".encode("gbk")),
        (None, "診17".encode("gbk") + b"  "),
        ("GBK", "王晓東17".encode("gbk")),
        ("ISO_IR 100", "Zoë17".encode("latin-1") + b" "),
        ("\\ISO 2022 IR 87", "山田17".encode("iso2022_jp")),
    ],
)
def test_the_report_returns_under_the_studys_own_bytes(clinic, archive, declared, written):
    stand_in = "x" * len(written)
    named = {"PatientID": stand_in, "PatientName": stand_in, "SpecificCharacterSet": declared}
    content = optos(**named).replace(stand_in.encode(), written)
    clinic.screen(content)
    [document] = send(clinic, archive)
    assert document.get("SpecificCharacterSet") == parse(content).get("SpecificCharacterSet")
    for keyword in ("PatientID", "PatientName"):
        assert document.get_item(keyword).value == written


def test_a_header_on_record_without_its_bytes_keeps_its_text(clinic, archive):
    clinic.screen(optos())
    wind_back(clinic, header=Header({"StudyInstanceUID": STUDY, "PatientName": "Łoś^Zoë"}))
    assert send(clinic, archive)[0].PatientName == "Łoś^Zoë"


def test_a_refused_document_is_sent_again_under_the_same_bytes(clinic, archive):
    written = "王晓".encode("gbk")
    clinic.screen(optos(PatientName="xxxx").replace(b"xxxx", written))
    archive.answer = lambda document: 0xA700
    send(clinic, archive)
    archive.answer = lambda document: 0
    wind_back(clinic, retry_at=now())
    assert send(clinic, archive)[0].get_item("PatientName").value == written


def test_a_new_image_sends_a_numbered_replacement_and_a_repeat_sends_nothing(clinic, archive):
    clinic.screen(optos())
    [first] = send(clinic, archive)
    clinic.screen(optos())
    assert send(clinic, archive) == []
    clinic.screen(photograph(1, glaucoma=1), **EYE)
    [second] = send(clinic, archive)
    assert second.InstanceNumber == 2 and "It replaces document 1." in text(second)
    [series] = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_a_review_sends_a_replacement(clinic, archive):
    clinic.screen(optos(picture(glaucoma=1)))
    send(clinic, archive)
    Clinician(clinic).review("P17-L", "no_referral", note="Large disc")
    [document] = send(clinic, archive)
    for words in ("It replaces document 1.", "No referral for this eye Final.", "Large disc"):
        assert words in text(document)


@pytest.mark.parametrize(
    ("action", "body", "titles"),
    [
        ("withdraw", {}, ["left eye 2026-03-25 #2, WITHDRAWN"]),
        ("move", {"patient_id": "P18", "laterality": "L"}, ["left eye 2026-03-25 #2, WITHDRAWN"]),
        (
            "move",
            {"patient_id": "P17", "laterality": "R"},
            ["left eye 2026-03-25 #2, WITHDRAWN", "right eye 2026-03-25 #1"],
        ),
    ],
    ids=["withdrawn", "to another patient", "to the fellow eye"],
)
def test_a_visits_last_image_takes_its_report_away(clinic, archive, action, body, titles):
    image = first_image(clinic.screen(optos(picture(glaucoma=1))))
    send(clinic, archive)
    Clinician(clinic).post(f"{image}/{action}", body)
    documents = sorted(send(clinic, archive), key=lambda document: document.DocumentTitle)
    assert [d.DocumentTitle.removeprefix("Retina Screen ") for d in documents] == titles
    assert "It withdraws document 1." in text(documents[0]) and "Refer" not in text(documents[0])


def test_both_studies_follow_an_image_from_one_patient_to_another(clinic, archive):
    image = first_image(clinic.screen(optos(picture(glaucoma=1)), optos(picture(1))))
    clinic.screen(optos(picture(2, glaucoma=0.3), PatientID="P18", StudyInstanceUID="2.25.18"))
    send(clinic, archive)
    Clinician(clinic).post(f"{image}/move", {"eye_id": "P18-L"})
    told = {
        (d.PatientID, d.StudyInstanceUID, d.InstanceNumber, "Glaucoma: present" in text(d))
        for d in send(clinic, archive)
    }
    assert told == {("P17", STUDY, 2, False), ("P18", "2.25.18", 2, True)}


def test_every_study_that_holds_a_picture_gets_the_report(clinic, archive):
    clinic.screen(encode(picture(), "PNG"), **EYE)
    assert send(clinic, archive) == []
    for study in (STUDY, "2.25.18"):
        clinic.screen(optos(StudyInstanceUID=study))
        assert [document.StudyInstanceUID for document in send(clinic, archive)] == [study]


def test_a_report_waits_through_an_outage_and_a_restart(open_clinic):
    archive = Archive()
    settings = {"pacs": {"default": archive.address}, "pacs_quiet_seconds": 0}
    clinic = open_clinic(**settings)
    for seed in range(2):
        clinic.screen(optos(picture(seed)))
        with pytest.raises(Unreachable):
            send(clinic, archive)
    assert 'retina_outbox_due{site="default"} 1' in clinic.get("/metrics", role="metrics").text
    with archive.running():
        assert [d.InstanceNumber for d in send(open_clinic(**settings), archive)] == [1]


def test_a_refused_document_is_sent_again_and_holds_up_no_other(clinic, archive):
    clinic.screen(optos(), optos(picture(1), ImageLaterality="R"))
    archive.answer = lambda document: 0xA700 if document.ImageLaterality == "L" else 0
    refused, _ = send(clinic, archive)
    archive.answer = lambda document: 0
    wind_back(clinic, retry_at=now())
    assert send(clinic, archive) == [refused]
    assert send(clinic, archive) == []


def test_a_change_during_the_sending_is_not_lost(clinic, archive):
    clinic.screen(optos())
    archive.answer = lambda document: clinic.screen(optos(picture(1))) and 0
    assert [document.InstanceNumber for document in send(clinic, archive)] == [1, 2]


def test_a_study_gets_no_report_on_whoever_has_its_emptied_eye_next(clinic, archive):
    slip = first_image(clinic.screen(optos(PatientBirthDate="19990909")))
    send(clinic, archive)
    Clinician(clinic).post(f"{slip}/move", {"patient_id": "P71", "laterality": "L"})
    clinic.screen(photograph(1, glaucoma=1), birth_date="1960-01-02", **EYE)
    [document] = send(clinic, archive)
    assert document.DocumentTitle.endswith("WITHDRAWN") and "Refer" not in text(document)
