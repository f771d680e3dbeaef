import logging
from contextlib import ExitStack

import pytest
from pydantic import ValidationError
from pydicom import uid
from pynetdicom import AE
from sqlalchemy import text

from app.dicom import dicom_doors
from tests.dicoms import optos, wrap
from tests.pacs import c_store, listener_settings
from tests.pictures import picture


@pytest.fixture
def listen(open_clinic):
    def start(**changes):
        clinic = open_clinic(**listener_settings() | changes)
        doors.enter_context(dicom_doors(clinic.service))
        return clinic, clinic.service.settings.dicom_port

    with ExitStack() as doors:
        yield start


def test_each_sender_is_tied_to_its_site(listen):
    clinic, port = listen(**listener_settings(NORTH="north", SOUTH="south"))
    wide = uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage
    assert c_store(port, optos(SOPClassUID=wide), calling="NORTH").Status == 0
    assert clinic.report("P17-L", site="north")["visit"]["images"] == 1
    assert clinic.get("/v1/eyes/P17-L/report", site="south").status_code == 404


def test_a_senders_clinic_reaches_the_figures(listen):
    clinic, port = listen(
        dicom_senders=[{"ae_title": "OPTOS", "address": "127.0.0.1", "clinic": "Hill"}]
    )
    assert c_store(port, optos()).Status == 0
    [row] = clinic.get("/v1/figures", by="clinic", since="2026-01-01").json()["groups"]
    assert (row["group"], row["counts"]["images"]) == ("Hill", 1)


def test_no_one_else_is_let_in(listen):
    senders = [
        {"ae_title": "OPTOS", "address": "127.0.0.0/8"},
        {"ae_title": "REMOTE", "address": "192.0.2.7"},
    ]
    _, port = listen(dicom_senders=senders)
    for titles in ({"calling": "STRANGER"}, {"calling": "REMOTE"}, {"called": "OTHER"}):
        assert c_store(port, optos(), **titles) is None
    assert c_store(port, optos()).Status == 0
    _, port = listen(dicom_senders=senders[1:])
    assert c_store(port, optos(), calling="REMOTE") is None


@pytest.mark.parametrize("order", [1, -1])
def test_a_sender_with_a_choice_gets_its_first_that_can_be_read(listen, order):
    _, port = listen()
    camera, offered = AE("OPTOS"), [uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian][::order]
    camera.add_requested_context(
        uid.OphthalmicPhotography8BitImageStorage, [uid.MPEG2MPML, *offered]
    )
    association = camera.associate("127.0.0.1", port, ae_title="RETINA")
    accepted = association.accepted_contexts[0].transfer_syntax
    association.release()
    assert accepted == offered[:1]


def test_a_failure_gives_its_reason_and_logs_no_patient(listen, caplog):
    caplog.set_level(logging.DEBUG)
    clinic, port = listen()
    answer = c_store(port, optos(ImageLaterality="B"))
    assert answer.Status == 0xC000 and answer.ErrorComment.startswith("both_eyes: The DICOM")
    for status, rename in [(0xA700, "eyes RENAME TO gone"), (0, "gone RENAME TO eyes")]:
        with clinic.database.writing() as session:
            session.execute(text(f"ALTER TABLE {rename}"))
        assert c_store(port, optos()).Status == status
    ours = "".join(r.getMessage() for r in caplog.records if r.name.startswith("retina"))
    assert "both_eyes" in ours and "P17" not in ours


def test_a_sender_is_cut_off_past_the_limit(listen):
    _, port = listen(max_image_mb=0.5)
    assert "Status" not in c_store(
        port, wrap(bytes(3_000_000), (1000, 1000), uid.ImplicitVRLittleEndian)
    )
    assert c_store(port, optos(picture(1))).Status == 0


def test_settings_that_cannot_work_are_refused(make_settings):
    with pytest.raises(ValidationError, match="RETINA_DICOM_SENDERS"):
        make_settings(dicom_port=11112)
    twice = [{"ae_title": "A", "address": "10.0.0.0/8", "site": site} for site in "ab"]
    with pytest.raises(ValidationError, match="two sites"):
        make_settings(dicom_senders=twice)
