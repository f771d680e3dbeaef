import json
import resource
import select
import socket
import time
from contextlib import suppress

import pytest
from pydicom import uid
from pynetdicom import AE

from tests.clinic import as_server, eventually
from tests.dicoms import wrap
from tests.forms import bad_dicoms, bad_exports
from tests.pacs import listener_settings
from tests.pictures import photograph

pytestmark = pytest.mark.server

MB = 2**20
PART = b'--b\r\nContent-Disposition: form-data; name="image"\r\n\r\n'
DOORS = {"/v1/screen": "multipart/form-data", "/dicom-web/studies": "multipart/related"}


def stream(clinic, path, kind, chunks, key=None):
    """Send chunks until there is an answer. Gives its code, and the megabytes that were sent."""
    with socket.create_connection(("127.0.0.1", clinic.client.base_url.port), 60) as station:
        station.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"
            f"Authorization: Bearer {key or clinic.key('admin')}\r\n"
            f"Content-Type: {kind}; boundary=b\r\n\r\n".encode()
        )
        sent, answer = 0, b""
        for chunk in chunks:
            if select.select([station], [], [], 0)[0]:
                break
            with suppress(ConnectionError):
                station.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            sent += len(chunk)
        while not answer.endswith(b"}"):
            answer += station.recv(MB)
    return json.loads(answer.partition(b"\r\n\r\n")[2])["code"], sent / MB


def endless():
    return [PART, *[bytes(MB)] * 4096]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_what_is_too_large_is_refused_early_in_one_gigabyte(make_settings):
    frames = wrap(bytes(120_000_000), (200, 200), uid.ExplicitVRLittleEndian, NumberOfFrames=1000)
    files = [*(bad_exports() | bad_dicoms()).values(), (frames, "several_pages")]
    with as_server(make_settings()) as clinic:
        resource.prlimit(clinic.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        for path, kind in DOORS.items():
            code, sent = stream(clinic, path, kind, endless())
            assert code == "file_too_large" and sent < 200
            code, sent = stream(clinic, path, kind, endless(), key="wrong")
            assert code == "unauthorized" and sent < 2000
        for content, code in files:
            assert clinic.post(content, eye_id="e").json()["code"] == code
        clinic.screen(photograph(), eye_id="e")


def trickle():
    yield PART
    for _ in range(1200):
        time.sleep(0.05)
        yield b"."


def test_a_stalled_upload_times_out_at_every_door(make_settings):
    listener, camera = listener_settings(), AE("OPTOS")
    camera.add_requested_context(uid.OphthalmicPhotography8BitImageStorage)
    camera.network_timeout = None
    with as_server(make_settings(upload_timeout=1, **listener)) as clinic:
        stalled = camera.associate("127.0.0.1", listener["dicom_port"], ae_title="RETINA")
        assert stalled.is_established
        # The start of a P-DATA PDU of 1,000 bytes.
        stalled.dul.socket.send(b"\4\0" + (1000).to_bytes(4) + b"half")
        for path, kind in DOORS.items():
            assert stream(clinic, path, kind, [PART])[0] == "upload_stalled"
        code, sent = stream(clinic, "/v1/screen", DOORS["/v1/screen"], trickle())
        assert code == "upload_stalled" and sent * MB < 1200
        eventually(lambda: stalled.is_aborted)
