import os
import secrets
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from threading import Event, Thread

import psutil
import pytest

from app.archive import importing
from app.records.database import Database
from tests.bundles import tiny_bundle
from tests.clinic import eventually, free_port
from tests.dicoms import optos
from tests.histories import every_report
from tests.pictures import photograph, picture
from tests.servers import running, wait_for

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def cluster():
    """Its address and process. It listens on loopback, and calls no one."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield from start_cluster(monkeypatch)


def start_cluster(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Else Ray reports to its makers that statistics are off.
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "nowhere")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    # A folder of pytest's is too long for a socket's path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks three clouds' metadata servers, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        monkeypatch.setenv("HOME", home)
        port, log = free_port(), Path(home, "log")
        command = [
            *(Path(sys.executable).with_name("ray"), "start", "--head", "--block"),
            *(f"--port={port}", "--node-ip-address=127.0.0.1", "--include-dashboard=false"),
            *("--num-cpus=2", "--num-gpus=0", '--resources={"TPU": 0}', f"--temp-dir={home}"),
            *("--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"),
        ]
        with running(command, log, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
            wait_for(process, log, lambda: "Ray runtime started" in log.read_text())
            head = psutil.Process(process.pid)
            try:
                yield f"127.0.0.1:{port}", head
            finally:
                kill(head.children(recursive=True))


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def busy_workers(head):
    busy = []
    for process in head.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith("ray::_examine"):
                busy.append(process)
    return busy


def test_a_cluster_that_loses_its_workers_gives_the_same_records(
    run, cluster, make_settings, tmp_path, monkeypatch
):
    (address, head), killed = cluster, []
    (folder := tmp_path / "archive").mkdir()
    for n in range(36):
        # Some pictures come again, on another day or under another eye.
        content = photograph(n % 30, glaucoma=n % 10 / 10, poor=n % 30 == 7)
        (folder / f"P{n % 4}-202401{n % 9 + 1:02}@101500-L{n}.jpg").write_bytes(content)
    (folder / "a.dcm").write_bytes(optos(picture(99)))
    (folder / os.fsdecode(b"b\xff.txt")).write_text("notes")
    (last := folder / "z.dcm").write_bytes(optos(picture(98)))
    here = run("import", "archive", RETINA_DATA_DIR="here", RETINA_DATABASE_URL="")
    remaining, note_import = importing.Import.remaining, importing.note_import

    def list_and_set_a_trap(job, files):
        """The worker that opens a pipe waits there, so there is work in hand to lose."""
        last.rename(tmp_path / "aside")
        os.mkfifo(last)
        return remaining(job, files)

    def note_and_kill(*arguments):
        if not killed:
            killed.extend(eventually(lambda: busy_workers(head)))
            for worker in killed:
                worker.suspend()
            (tmp_path / "aside").rename(last)
            kill(killed)
        note_import(*arguments)

    monkeypatch.setattr(importing.Import, "remaining", list_and_set_a_trap)
    monkeypatch.setattr(importing, "note_import", note_and_kill)
    there = run("import", "archive", "--ray", address)
    assert killed and there.stdout == here.stdout and there.stderr.endswith(here.stderr)
    with (
        closing(Database(make_settings().database)) as on_ray,
        closing(Database("sqlite:///here/retina.db")) as alone,
    ):
        assert every_report(on_ray) == every_report(alone) and len(every_report(alone)) > 20


def test_a_file_that_kills_every_worker_is_refused_alone(run, cluster, tmp_path, monkeypatch):
    (address, head), deaths = cluster, []
    (folder := tmp_path / "archive").mkdir()
    for seed, name in enumerate("abc"):
        (folder / f"{name}.dcm").write_bytes(optos(picture(seed)))
    fatal, done = folder / "b.dcm", Event()

    def set_a_trap(_job, files):
        fatal.unlink()
        os.mkfifo(fatal)
        return files

    def kill_whoever_waits_there():
        while not done.wait(0.1):
            for worker in busy_workers(head):
                with suppress(OSError):
                    waits = Path(f"/proc/{worker.pid}/task").glob("*/wchan")
                    if any(wait.read_text() == "wait_for_partner" for wait in waits):
                        deaths.append(worker.pid)
                        kill([worker])

    monkeypatch.setattr(importing.Import, "remaining", set_a_trap)
    Thread(target=kill_whoever_waits_there, daemon=True).start()
    try:
        result = run("import", "archive", "--ray", address)
    finally:
        done.set()
    assert "b.dcm,worker_died" in result.stdout and len(set(deaths)) == 4
    assert "2 screened" in result.stderr and "1 refused" in result.stderr


def test_a_worker_with_another_bundle_stops_the_import(run, cluster, tmp_path, monkeypatch):
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive/a.dcm").write_bytes(optos())
    manifest = tiny_bundle(tmp_path / "models") / "manifest.json"

    def swap_the_bundle(_job, files):
        manifest.write_text(manifest.read_text() + " ")
        return files

    monkeypatch.setattr(importing.Import, "remaining", swap_the_bundle)
    result = run("import", "archive", "--ray", cluster[0], RETINA_MODELS="models")
    assert result.exit_code == 1 and "Give every node" in result.stderr


def test_an_address_with_no_cluster_is_refused_at_once(run):
    for address in (f"127.0.0.1:{free_port()}", "local"):
        assert "No Ray cluster answers" in run("import", ".", "--ray", address).stderr
