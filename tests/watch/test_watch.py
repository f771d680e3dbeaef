import os
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from PIL import Image
from PIL.ExifTags import Base
from typer.testing import CliRunner

from app.cli import cli
from app.client import Client
from app.watch.ledger import Ledger
from app.watch.names import NamePattern
from app.watch.watcher import Sent, Watcher
from tests.clinic import COMMAND, as_server, eventually, free_port
from tests.dicoms import optos
from tests.pictures import encode, photograph, picture

pytestmark = pytest.mark.server


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


def contents(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_the_photographer_sees_each_verdict_once(make_settings, folder, tmp_path):
    exif = Image.Exif()
    exif[Base.DateTime] = "2026:02:03 10:00:00"
    files = {
        "P1-20260325@093012-L1.jpg": photograph(1),
        "P1-20260325@093100-L2.dat": photograph(2, poor=True),
        "P2-20260325@093012-R1.jpg": encode(picture(3), exif=exif),
        "P3-20260101@093012-R1.dcm": optos(),
        "holiday.jpg": photograph(4),
        "P4-20260325@093012-L1.jpg.tmp": photograph(5),
        "notes.xml": b"<notes/>",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    before = contents(folder)
    with as_server(make_settings()) as clinic:

        def watch(key=None):
            options = ["--url", str(clinic.client.base_url), "--state", str(tmp_path / "state")]
            command = ["watch", str(folder), *options, "--once", "--settle", "0"]
            return CliRunner().invoke(
                cli, command, env={"RETINA_KEY": key or clinic.key("station")}
            )

        wrong, first, second = watch("rs_wrong"), watch(), watch()
        [poor] = [i for i in clinic.report("P1-L")["images"] if i["status"] == "ungradable"]
        assert clinic.report("P2-R")["visit"]["date"] == "2026-03-25"
        assert clinic.report("P17-L")["visit"]["date"] == "2026-03-25"
    assert wrong.exit_code == 1 and "unknown or revoked" in wrong.output
    said = " ".join(first.output.split())
    assert [said.count(word) for word in ("GOOD", "RETAKE", "REFUSED")] == [3, 1, 1]
    assert poor["quality"]["advice"] in said and "holiday.jpg The name does not fit" in said
    assert first.exit_code == 1 and "GOOD" not in second.output and "REFUSED" in second.output
    assert contents(folder) == before


def test_a_file_is_sent_only_when_whole_and_dated_when_it_was_written(
    make_settings, folder, tmp_path
):
    with (
        as_server(make_settings()) as clinic,
        Client(str(clinic.client.base_url), clinic.key("station")) as client,
        closing(Ledger(tmp_path / "ledger")) as ledger,
    ):
        watcher = Watcher(folder, client, NamePattern("{eye}"), ledger, settle=0)
        file, whole = folder / "e.jpg", photograph()
        watcher.settle = 3600
        file.write_bytes(whole[:1000])
        assert [*watcher.look(), *watcher.look()] == []

        watcher.settle = 0
        file.write_bytes(whole[:1500])
        [cut] = eventually(lambda: list(watcher.look()))
        assert "truncated" in cut.reason

        ledger.first_started = written = datetime(2026, 3, 25, 23, 59, tzinfo=UTC).timestamp()
        file.write_bytes(whole)
        os.utime(file, (written, written))
        [sent] = eventually(lambda: list(watcher.look()))
        assert isinstance(sent, Sent) and clinic.report("e")["visit"]["date"] == "2026-03-25"

        ledger.first_started = time.time()
        file.rename(folder / "old.jpg")
        [undated] = eventually(lambda: list(watcher.look()))
        assert "has a date" in undated.reason


def test_exports_wait_through_an_outage(make_settings, open_clinic, folder, tmp_path):
    port, shown, key_file = free_port(), tmp_path / "shown", tmp_path / "key"
    key_file.write_text(open_clinic().key("station") + "\r\n", "utf-8-sig")
    options = ["--url", f"http://127.0.0.1:{port}", "--key-file", key_file, "--state", tmp_path]
    with shown.open("wb") as output:
        watcher = subprocess.Popen([COMMAND, "watch", folder, *options], stdout=output)
    try:
        (folder / "a.dcm").write_bytes(optos())
        eventually(lambda: "WAITING" in shown.read_text())
        with as_server(make_settings(), port) as clinic:
            eventually(lambda: "GOOD" in shown.read_text())
            assert clinic.report("P17-L")["visit"]["images"] == 1
    finally:
        watcher.kill()
        watcher.wait()
