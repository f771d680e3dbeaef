"""A running service as a test sees it: in this process, or as a real server."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx2
from fastapi.testclient import TestClient
from pydantic_core import to_json

from app.api.application import create_app
from app.pipeline.service import Service
from app.records.access.keys import create_key
from app.records.database import Database
from app.screening.roles import Role

COMMAND = str(Path(sys.executable).with_name("retina-screen"))


class Clinic:
    def __init__(self, client, database, *, service=None, process=None, log=None):
        self.client, self.database = client, database
        self.service = service
        """In this process only."""
        self.process, self.log = process, log
        """Of a real server only."""
        self._keys = {}

    def key(self, role, site="default", name=None):
        """Made on first use."""
        holder = (name or role, Role(role), site)
        if holder not in self._keys:
            with self.database.writing() as session:
                self._keys[holder] = create_key(session, *holder)
        return self._keys[holder]

    def headers(self, role, site="default", name=None):
        return {"Authorization": f"Bearer {self.key(role, site, name)}"}

    def post(self, *images, site="default", station=None, **fields):
        """POST /v1/screen as a station. An image is bytes, or (name, bytes)."""
        named = [i if isinstance(i, tuple) else (f"{n}.jpg", i) for n, i in enumerate(images)]
        parts = [("image", image) for image in named]
        parts += [(name, (None, value)) for name, value in fields.items()]
        headers = self.headers("station", site, station)
        return self.client.post("/v1/screen", files=parts, headers=headers)

    def screen(self, *images, **fields):
        """The answer to a `post` that must succeed."""
        return _success(self.post(*images, **fields))

    def get(self, path, role="clinician", site="default", **params):
        return self.client.get(path, params=params, headers=self.headers(role, site))

    def report(self, eye_id, site="default", **params):
        return _success(self.get(f"/v1/eyes/{quote(eye_id, safe='')}/report", site=site, **params))


def codes(report):
    return [reason["code"] for reason in report["reasons"]]


@contextmanager
def in_process(settings):
    with Service.open(settings) as service, TestClient(create_app(service)) as client:
        yield Clinic(client, service.database, service=service)


@contextmanager
def as_server(settings, port=None, command=(COMMAND, "serve"), **options):
    """Run `retina-screen serve` on a loopback port. Its output goes to `clinic.log`."""
    port = port or free_port()
    log = settings.data_dir.parent / f"server-{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            stdout=output,
            stderr=subprocess.STDOUT,
            **{"env": environment(settings)} | options,
        )
    try:
        with (
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as web,
            closing(Database(settings.database)) as database,
        ):
            _wait_until_ready(web, process, log)
            yield Clinic(web, database, process=process, log=log)
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return value


def environment(settings):
    """This process's variables, and those that give a command these settings."""
    chosen = settings.model_dump(mode="json", exclude_defaults=True)
    return os.environ | {
        f"RETINA_{name.upper()}": value if isinstance(value, str) else to_json(value).decode()
        for name, value in chosen.items()
    }


def _wait_until_ready(client, process, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if client.get("/readyz").is_success:
                return
        time.sleep(0.1)
    raise AssertionError(f"The server did not start:\n{log.read_text()}")


def _success(response):
    assert response.status_code == 200, response.text
    return response.json()
