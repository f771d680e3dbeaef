"""A real server on a thread, so that a test can keep its cores busy for as long as it likes."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from pynetdicom import AE
from sqlalchemy import select

from app.api.application import create_app
from app.client import Client, Unavailable
from app.dicom import dicom_doors
from app.pipeline.service import Service
from app.pipeline.submission import Place
from app.records.access.audit import AuditRow
from app.records.tables import ImageRow
from tests.clinic import Clinic, eventually
from tests.dicoms import optos, parse
from tests.pacs import c_store, listener_settings, related, stow
from tests.pictures import photograph

pytestmark = pytest.mark.server

FORM = "multipart/form-data"


@pytest.fixture
def serve(make_settings):
    def start(**changes):
        service = running.enter_context(Service.open(make_settings(threads=1, **changes)))
        running.enter_context(dicom_doors(service))
        door = running.enter_context(socket.create_server(("127.0.0.1", 0), backlog=256))
        server = uvicorn.Server(uvicorn.Config(create_app(service), log_config=None, ws="none"))
        running.enter_context(ThreadPoolExecutor(1)).submit(server.run, [door])
        running.callback(setattr, server, "should_exit", True)
        eventually(lambda: server.started)
        url = f"http://127.0.0.1:{door.getsockname()[1]}"
        web = running.enter_context(httpx2.Client(base_url=url, timeout=60, trust_env=False))
        clinic = Clinic(web, service.database, service=service)
        for role in ("station", "metrics"):
            clinic.key(role)
        return clinic

    with ExitStack() as running:
        yield start


@contextmanager
def saturated(clinic):
    """The core is taken until the block ends. Gives a pool for senders, which is then joined."""
    free = threading.Event()
    with ThreadPoolExecutor(64) as senders:
        clinic.service.queue.submit(Place(), free.wait)
        try:
            eventually(lambda: measured(clinic, "images_at_work") == 1)
            yield senders
        finally:
            free.set()


def measured(clinic, name, **labels):
    families = text_string_to_metric_families(clinic.get("/metrics", role="metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if (s.name, s.labels) == (f"retina_{name}", labels))


def await_depth(clinic, priority, depth):
    eventually(lambda: measured(clinic, "queue_depth", priority=priority) == depth)


def connect(clinic, path, kind, length, *headers):
    """A connection on which a request's head has been sent, and none of its body."""
    sender = socket.create_connection(("127.0.0.1", clinic.client.base_url.port), 60)
    lines = [
        *(f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}"),
        *(f"Authorization: Bearer {clinic.key('station')}", f"Content-Type: {kind}; boundary=b"),
    ]
    sender.sendall("\r\n".join([*lines, *headers, "", ""]).encode())
    return sender


def client_of(clinic):
    return Client(str(clinic.client.base_url), clinic.key("station"))


def test_a_full_queue_answers_503_before_the_body_and_then_recovers(serve):
    clinic = serve(max_queue=2)
    with saturated(clinic) as senders:
        held = [senders.submit(clinic.screen, photograph(n), eye_id="e") for n in range(2)]
        await_depth(clinic, "station", 2)
        with connect(clinic, "/v1/screen", FORM, 10**7, "Expect: 100-continue") as sender:
            head = sender.recv(4096).lower()
        assert head.startswith(b"http/1.1 503") and b"retry-after: 5" in head
        # A client that sends its whole body before it listens gets the same answer.
        with client_of(clinic) as client, pytest.raises(Unavailable, match="busy") as busy:
            client.screen(("a.jpg", bytes(20 * 2**20)), eye_id="e")
        assert busy.value.retry_after == 5
        assert measured(clinic, "turned_away_total", priority="station") == 2
    assert [len(receipt.result()["images"]) for receipt in held] == [1, 1]
    assert clinic.screen(photograph(2), eye_id="e")["eyes"][0]["visit"]["images"] == 3


def test_bulk_work_fills_only_its_own_places(serve):
    clinic = serve(max_queue=1, **(listener := listener_settings()))
    with saturated(clinic) as senders:
        senders.submit(stow, clinic, optos())
        await_depth(clinic, "bulk", 1)
        assert stow(clinic, optos()).json()["code"] == "busy"
        assert c_store(listener["dicom_port"], optos()).Status == 0xA700
        with connect(clinic, "/v1/screen", FORM, 1000, "Priority: i, u=7") as sender:
            assert b" 503 " in sender.recv(4096)
        station = senders.submit(clinic.post, photograph(1), eye_id="e")
        await_depth(clinic, "station", 1)
    assert station.result().status_code == 200


def test_a_station_goes_ahead_of_bulk_work_that_came_first(serve, monkeypatch):
    clinic, order = serve(), []
    examiner = clinic.service.examiner
    examine = examiner.examine
    monkeypatch.setattr(examiner, "examine", lambda file: order.append(file.name) or examine(file))
    with client_of(clinic) as client, saturated(clinic) as senders:
        bulk = [
            senders.submit(client.screen, ("archive", photograph(n)), eye_id="old", bulk=True)
            for n in range(12)
        ]
        await_depth(clinic, "bulk", 12)
        senders.submit(client.screen, ("camera", photograph(20)), eye_id="new")
        await_depth(clinic, "station", 1)
    assert order == ["camera"] + 12 * ["archive"]
    assert {receipt.result().images[0].status for receipt in bulk} == {"screened"}


def test_reports_and_health_checks_wait_for_no_image(serve):
    clinic, uploads = serve(), 50
    clinic.screen(photograph(), eye_id="e")
    with saturated(clinic) as senders:
        # More than the threads that other routes share, and than the database's connections.
        held = [senders.submit(clinic.post, b"text", eye_id="e") for _ in range(uploads)]
        await_depth(clinic, "station", uploads)
        assert clinic.report("e")["visit"]["images"] == 1
        assert all(clinic.client.get(path).is_success for path in ("/healthz", "/readyz"))
        assert not any(answer.done() for answer in held)


def form(*images):
    parts = [("eye_id", b"gone"), *(("image", image) for image in images)]
    head = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + body + b"\r\n" for name, body in parts) + b"--b--"


def assert_dropped(clinic, priority):
    """While the core is still taken, so the place is free at once."""
    eventually(lambda: measured(clinic, "queue_requests", priority=priority) == 0)
    assert measured(clinic, "queue_depth", priority=priority) == 0
    assert measured(clinic, "abandoned_total") == 1


@pytest.mark.parametrize("priority", ["station", "bulk"])
def test_work_for_a_sender_that_has_gone_is_dropped(serve, priority):
    clinic = serve()
    path, kind, body = {
        "station": ("/v1/screen", FORM, form(*map(photograph, range(5)))),
        "bulk": ("/dicom-web/studies", "multipart/related", related(*5 * [optos()])),
    }[priority]
    with saturated(clinic):
        with connect(clinic, path, kind, len(body)) as sender:
            sender.sendall(body)
            await_depth(clinic, priority, 2)
        assert_dropped(clinic, priority)
    [image] = clinic.screen(photograph(9), eye_id="e")["images"]
    assert measured(clinic, "stage_seconds_count", stage="decode") == 1
    with clinic.database.reading() as session:
        assert session.scalars(select(ImageRow.id)).all() == [image["image_id"]]


def test_an_aborted_c_store_is_dropped(serve, caplog):
    clinic, dataset, camera = (
        serve(**(listener := listener_settings())),
        parse(optos()),
        AE("OPTOS"),
    )
    camera.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    with saturated(clinic) as senders:
        association = camera.associate("127.0.0.1", listener["dicom_port"], ae_title="RETINA")
        senders.submit(association.send_c_store, dataset)
        await_depth(clinic, "bulk", 1)
        association.dul.socket.close()
        assert_dropped(clinic, "bulk")
    assert "C-STORE failed" not in caplog.text


def test_a_broken_upload_gives_its_place_back_and_a_refusal_costs_no_write(serve):
    clinic = serve(max_queue=1)
    with connect(clinic, "/v1/screen", FORM, 1000):
        eventually(lambda: measured(clinic, "queue_requests", priority="station") == 1)
        assert clinic.post(photograph(), eye_id="e").status_code == 503
    eventually(lambda: measured(clinic, "queue_requests", priority="station") == 0)
    clinic.screen(photograph(), eye_id="e")
    with clinic.database.reading() as session:
        assert 503 not in session.scalars(select(AuditRow.status)).all()
