import hashlib
import itertools
import os
import random
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from sqlalchemy import select, text

from app.records.access.audit import AuditRow
from app.records.images.store import FolderStore
from app.records.results.outbox import OutboxRow
from app.records.tables import EyeRow, ImageRow, ResultRow, VisitRow
from app.records.visits.reports import visit_report
from tests.clinic import as_server, eventually
from tests.dicoms import optos
from tests.pacs import c_store, listener_settings, related, stow
from tests.pictures import photograph, picture

pytestmark = pytest.mark.server

KILLS = int(os.environ.get("RETINA_TEST_KILLS", 50))
STATIONS = 4


def instance(n):
    return optos(
        picture(n, glaucoma=n % 10 / 10), PatientID=f"P{n // 7}", SOPInstanceUID=f"2.25.{n}"
    )


def test_what_was_acknowledged_survives_any_kill(make_settings):
    settings, dice, numbers = make_settings(), random.Random(6), itertools.count()
    acknowledged, unanswered = set(), {}

    def station(clinic, door):
        while True:
            # Half of what got no answer is sent again, as a station would.
            n = next(numbers)
            content = (unanswered.pop(n - STATIONS, None) if n % 2 else None) or instance(n)
            try:
                response = door(clinic, content)
            except httpx2.TransportError:
                unanswered[n] = content
                return
            assert response.status_code == 200, response.text
            acknowledged.add(hashlib.sha256(content).hexdigest())

    for _ in range(KILLS):
        with as_server(settings) as clinic, ThreadPoolExecutor(STATIONS) as pool:
            clinic.key("station")
            before, doors = len(acknowledged), [type(clinic).post, stow] * (STATIONS // 2)
            stations = [pool.submit(station, clinic, door) for door in doors]
            try:
                eventually(lambda before=before: len(acknowledged) > before)
                time.sleep(dice.uniform(0, 0.2))
            finally:
                clinic.process.kill()
            for running in stations:
                running.result()

    store = FolderStore(settings.data_dir / "images")
    with as_server(settings) as clinic, clinic.database.reading() as session:
        assert session.scalar(text("PRAGMA integrity_check")) == "ok"
        images, visits = (
            session.scalars(select(ImageRow)).all(),
            session.scalars(select(VisitRow)).all(),
        )
        kept = [image.sha256 for image in images]
        assert acknowledged <= set(kept) and len(kept) == len(set(kept))
        files = {file.name: file.read_bytes() for file in store.folder.rglob("*") if file.is_file()}
        assert set(kept) <= files.keys()
        assert all(hashlib.sha256(content).hexdigest() == name for name, content in files.items())
        ids = {image.id for image in images}
        assert set(session.scalars(select(ResultRow.image_id))) == ids
        assert set(session.scalars(select(AuditRow.image_id))) - {None} == ids
        assert set(session.scalars(select(OutboxRow.visit_id))) == {visit.id for visit in visits}
        assert set(session.scalars(select(EyeRow.id))) == {i.visit.eye_pk for i in images}
        for visit in visits:
            report = visit_report(session, visit)
            assert report.images and report.recommendation == visit.recommendation
    print(f"{KILLS} kills, {len(acknowledged)} acknowledged, {len(kept)} kept")


def test_twenty_clients_give_the_report_that_one_would(make_settings):
    files = [(f"{n}.jpg", photograph(n, glaucoma=n / 21, poor=n == 5)) for n in range(20)]
    eye = {"eye_id": "e", "captured_at": "2026-03-25"}
    with as_server(make_settings()) as clinic, ThreadPoolExecutor(20) as pool:
        clinic.screen(*files, site="alone", **eye)
        clinic.key("station", "crowd")
        list(pool.map(lambda file: clinic.screen(file, files[0], site="crowd", **eye), files))
        alone, crowd = (clinic.report("e", site=site) for site in ("alone", "crowd"))
    for image in alone["images"] + crowd["images"]:
        del image["image_id"]
    assert crowd == alone and crowd["visit"]["images"] == 20


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("room", [4_000, 60_000], ids=["for no upload", "for no row"])
def test_a_full_disk_acknowledges_nothing_and_passes(make_settings, room):
    """The kernel refuses to write any file past `room` bytes."""
    listener, content, unlimited = listener_settings(), instance(1), resource.RLIM_INFINITY
    with as_server(make_settings(**listener)) as clinic:
        clinic.screen(instance(2))
        clinic.key("clinician")
        resource.prlimit(clinic.process.pid, resource.RLIMIT_FSIZE, (room, unlimited))
        for response in (clinic.post(content), stow(clinic, content)):
            assert (response.status_code, response.headers["retry-after"]) == (503, "5")
        assert c_store(listener["dicom_port"], content).Status == 0xA700
        resource.prlimit(clinic.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert clinic.report("P0-L")["visit"]["images"] == 1
        assert clinic.screen(content)["eyes"][0]["visit"]["images"] == 2


def test_an_unreachable_database_acknowledges_nothing_and_passes(open_clinic, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    clinic = open_clinic(database_url=f"sqlite:///{volume}/retina.db")
    clinic.screen(instance(1))
    clinic.database.engine.dispose()
    volume.rename(tmp_path / "unplugged")
    responses = clinic.post(instance(2)), stow(clinic, instance(2)), clinic.client.get("/readyz")
    assert [response.status_code for response in responses] == [503] * 3
    (tmp_path / "unplugged").rename(volume)
    assert [image["duplicate"] for image in clinic.screen(instance(2))["images"]] == [False]


def test_sigterm_finishes_the_work_in_hand(make_settings):
    listener, body = listener_settings(), related(instance(1))
    settings = make_settings(**listener)
    with as_server(settings) as clinic, ThreadPoolExecutor(1) as pool:
        address, key = ("127.0.0.1", clinic.client.base_url.port), clinic.key("station")

        def closed():
            with suppress(OSError), socket.create_connection(address):
                return False
            return True

        # The lock keeps the C-STORE in hand, once its file is in the store.
        with socket.create_connection(address, 60) as station, clinic.database.writing() as lock:
            lock.execute(text("SELECT 1"))
            stored = pool.submit(c_store, listener["dicom_port"], instance(2))
            eventually((settings.data_dir / "images").exists)
            station.sendall(
                "POST /dicom-web/studies HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
                f"Authorization: Bearer {key}\r\nContent-Length: {len(body)}\r\n"
                "Content-Type: multipart/related; boundary=b\r\n\r\n".encode()
            )
            assert b" 100 " in station.recv(1000)
            clinic.process.terminate()
            eventually(closed)
            station.sendall(body)
            lock.commit()
            assert b" 200 " in station.recv(1000)
        assert stored.result().Status == 0 and clinic.process.wait(60) == 0
    with as_server(settings) as clinic:
        assert clinic.report("P0-L")["visit"]["images"] == 2
