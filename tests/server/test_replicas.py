import hashlib
import itertools
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import PIPE
from threading import Event

import httpx2
import pytest

from app.dicom.outbox import PacsOutbox
from app.records.backup import addresses
from app.records.database import Database, newest_schema
from app.records.images.stores import open_store
from tests.clinic import as_server, eventually
from tests.dicoms import optos
from tests.histories import every_report, every_row, make_history
from tests.pacs import Archive
from tests.pictures import picture
from tests.programs import program
from tests.servers import postgres_program

pytestmark = pytest.mark.server

STARTING = """
import pathlib, sys
from app.records.database import Database
from app.records.access.keys import create_first_admin_key

database = Database(sys.argv[1])
database.schema()
input("ready\\n")
database.migrate()
input("ready\\n")
with database.writing() as session:
    create_first_admin_key(session, pathlib.Path(sys.argv[2]))
"""


@pytest.fixture
def shared(postgres, seaweed):
    """The settings that replicas have in common."""
    return {"database_url": postgres.new_database(), **seaweed.new_bucket()}


def test_replicas_that_start_together_migrate_once_and_make_one_key(postgres, tmp_path):
    # In processes, since Alembic keeps its context in a global.
    url = postgres.new_database()
    command, pipes = [sys.executable, "-c", STARTING, url], {"stdin": PIPE, "stdout": PIPE}
    with ExitStack() as running:
        replicas = [
            running.enter_context(subprocess.Popen([*command, tmp_path / f"{n}.key"], **pipes))
            for n in range(3)
        ]
        for _step in ("migrate", "make the key"):
            assert [replica.stdout.readline() for replica in replicas] == [b"ready\n"] * 3
            for replica in replicas:
                os.write(replica.stdin.fileno(), b"go\n")
    assert [replica.returncode for replica in replicas] == [0] * 3
    with closing(Database(url)) as database:
        assert database.schema() == newest_schema() and len(every_row(database)["keys"]) == 1
    assert len(list(tmp_path.glob("*.key"))) == 1


def test_nothing_is_lost_or_doubled_when_a_replica_is_killed(make_settings, shared, tmp_path):
    numbers, acknowledged, answered, done = itertools.count(), {}, Counter(), Event()

    def station(first, second):
        """It sends each image to both replicas in turn, as after a lost answer."""
        while not done.is_set():
            n = next(numbers)
            content = optos(picture(n, glaucoma=n % 10 / 10), PatientID=f"P{n // 5}")
            for replica in (first, second):
                with suppress(httpx2.TransportError):
                    [image] = replica.screen(content)["images"]
                    acknowledged[image["image_id"]] = hashlib.sha256(content).hexdigest()
                    answered[replica] += 1

    with ExitStack() as running, ThreadPoolExecutor(4) as pool:
        settings = [make_settings(data_dir=tmp_path / name, **shared) for name in "ab"]
        victim, survivor = pool.map(running.enter_context, map(as_server, settings))
        for replica in (victim, survivor):
            replica.key("station")
        victim.client.post("/sign-in", json={"key": victim.key("clinician")})
        turns = [(victim, survivor), (survivor, victim)] * 2
        stations = [pool.submit(station, *replicas) for replicas in turns]
        try:
            eventually(lambda: answered[victim] >= 20, 180)
            victim.process.kill()
            at_the_kill = answered[survivor]
            eventually(lambda: answered[survivor] >= at_the_kill + 15, 180)
        finally:
            done.set()
        assert [each.result() for each in stations] == [None] * 4
        survivor.client.cookies = victim.client.cookies
        assert survivor.client.get("/v1/eyes/P0-L/report").json()["visit"]["images"] == 5
        rows, reports = every_row(survivor.database), every_report(survivor.database)
    assert {image.id: image.sha256 for image in rows["images"]} == acknowledged
    assert len(acknowledged) == len(rows["results"]) == next(numbers)
    assert sum(report.visit.images for report in reports.values()) == len(acknowledged)
    copied = Counter(visit.recommendation for visit in rows["visits"])
    assert copied == Counter(report.recommendation for report in reports.values())
    assert all(map(open_store(settings[0]).is_intact, acknowledged.values()))
    assert not list(tmp_path.glob("?/images"))


def test_a_document_on_its_way_is_not_sent_by_another_replica(open_clinic, shared):
    with Archive().running() as archive:
        settings = shared | {"pacs": {"default": archive.address}, "pacs_quiet_seconds": 0}
        first, second = open_clinic(**settings), open_clinic(**settings)
        first.screen(optos())

        def let_the_second_look(_document):
            archive.answer = lambda _: 0
            PacsOutbox(second.service, "default", Event()).send_due()
            return 0

        archive.answer = let_the_second_look
        PacsOutbox(first.service, "default", Event()).send_due()
        assert [document.InstanceNumber for document in archive.documents] == [1]
        first.screen(optos(picture(1)))
        PacsOutbox(second.service, "default", Event()).send_due()
        assert [document.InstanceNumber for document in archive.documents] == [1, 2]


def test_pg_dump_and_rclone_restore_every_report(open_clinic, shared, postgres, seaweed, tmp_path):
    """The commands are those of the manual."""
    manual = (Path(__file__).parents[2] / "docs/backups.md").read_text()
    back_up, restore = re.findall(r"```sh\n([^`]*\bpg_(?:dump|restore) [^`]*)```", manual)
    program("rclone", "rclone")

    def follow(commands, settings):
        variables = {f"RETINA_{name.upper()}": value for name, value in settings.items()}
        variables["PATH"] = f"{Path(postgres_program('pg_dump')).parent}:{os.environ['PATH']}"
        subprocess.run(
            ["bash", "-ec", commands], cwd=tmp_path, env=os.environ | variables, check=True
        )

    clinic = open_clinic(**shared)
    make_history(clinic, "P1")
    follow(back_up, shared)
    follow(restore, new := {"database_url": postgres.new_database(), **seaweed.new_bucket()})
    restored = open_clinic(**new)
    assert every_report(restored.database) == every_report(clinic.database)
    assert all(map(restored.service.store.is_intact, addresses(clinic.database)))
    make_history(restored, "P2", seed=10)
