import json
import socket
import stat

import pytest

from tests.clinic import as_server
from tests.pictures import photograph

pytestmark = pytest.mark.server


def test_the_first_start_makes_an_admin_key_and_the_log_names_no_one(make_settings):
    settings = make_settings()
    key_file = settings.data_dir / "admin.key"
    with as_server(settings) as clinic:
        key = key_file.read_text().strip()
        clinic.screen(("secret.jpg", photograph()), eye_id="secret/%2F 眼")
        report = clinic.report("secret/%2F 眼")
        proxied = clinic.client.get("/healthz", headers={"X-Request-ID": "5" * 32})
        unknown = clinic.client.get("/secret", headers={"X-Request-ID": "secret"})
        clinic.client.get("/healthz")
        clinic.process.kill()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    log = clinic.log.read_text()
    assert str(key_file) in log and "POST /v1/screen 200" in log
    assert "secret" not in log and key not in log
    lines = {line["request_id"]: line for line in map(json.loads, log.splitlines())}
    assert lines[unknown.headers["X-Request-ID"]]["status"] == 404
    assert lines[proxied.headers["X-Request-ID"]] is lines["5" * 32]

    key_file.unlink()
    with as_server(settings) as clinic:
        path, admin = (
            "/v1/eyes/secret%2F%252F%20%E7%9C%BC/report",
            {"Authorization": f"Bearer {key}"},
        )
        assert clinic.client.get(path, headers=admin).json() == report
    assert not key_file.exists()


def test_keys_and_limits_are_checked_without_waiting_for_the_body(make_settings):
    def answer(key, length):
        with socket.create_connection(("127.0.0.1", clinic.client.base_url.port), 20) as station:
            station.sendall(
                f"POST /v1/screen HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
                "Connection: close\r\nContent-Type: multipart/form-data; boundary=b\r\n"
                f"Content-Length: {length}\r\n\r\n".encode()
            )
            return json.loads(station.makefile("rb").read().partition(b"\r\n\r\n")[2])["code"]

    with as_server(make_settings(upload_timeout=0.5)) as clinic:
        assert answer("wrong", 1000) == "unauthorized"
        assert answer(clinic.key("station"), 10**10) == "request_too_large"
        assert answer(clinic.key("station"), 1000) == "upload_stalled"
