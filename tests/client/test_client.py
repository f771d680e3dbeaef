from datetime import date

import pytest

from app.client import Client, Refused, Unavailable
from tests.clinic import as_server
from tests.dicoms import optos
from tests.pictures import photograph

pytestmark = pytest.mark.server


def test_the_client_gives_typed_answers_and_tells_refusals_from_outages(make_settings, tmp_path):
    file, day, eye = tmp_path / "a.jpg", date(2026, 3, 25), "a/b 眼?"
    file.write_bytes(photograph(glaucoma=0.9))
    with as_server(make_settings()) as clinic:
        client = Client(str(clinic.client.base_url), clinic.key("admin"))
        receipt = client.screen(file, ("b.jpg", b""), eye_id=eye, captured_at=day)
        assert receipt.images[0].findings["glaucoma"].label == "present"
        assert receipt.images[1].error.code == "empty_file"
        assert client.report(eye, day) == client.report(eye) == receipt.eyes[0]
        assert client.original(receipt.images[0].image_id) == file.read_bytes()
        assert client.screen(("c.dcm", optos())).eyes[0].visit.date == day
        with pytest.raises(Refused, match="another eye") as refused:
            client.screen(file, eye_id="other")
        assert (refused.value.status, refused.value.images[0].file) == (409, "a.jpg")
    with client, pytest.raises(Unavailable):
        client.report(eye)
