import csv
import errno
import json
import subprocess
from io import FileIO, StringIO
from pathlib import Path

import pytest

from app.sample import SAMPLE_IMAGE
from app.screening.validation import Clearing
from tests.bundles import evidence, tiny_bundle
from tests.clinic import COMMAND, as_server, environment
from tests.pictures import photograph


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "=exports"
    (folder / "sub").mkdir(parents=True)
    files = {
        "[b]a.jpg": photograph(1, glaucoma=0.9),
        "b;=1.JPG": photograph(2, poor=True),
        "notes.txt": b"text",
        "sub/copy": photograph(1, glaucoma=0.9),
        ".DS_Store": b"hidden",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder.name


def test_json_has_a_line_for_every_file_and_needs_no_database(run, folder, tmp_path):
    images = [json.loads(line) for line in run("screen", folder, "--json").stdout.splitlines()]
    assert [(image["status"], image["duplicate"]) for image in images] == [
        ("screened", False),
        ("ungradable", False),
        ("rejected", False),
        ("screened", True),
    ]
    assert not (tmp_path / "data").exists()


def test_the_command_and_the_service_agree(run, folder, clinic):
    name = f"{folder}/[b]a.jpg"
    served = clinic.screen((name, photograph(1, glaucoma=0.9)), eye_id="e")["images"]
    assert [json.loads(run("screen", name, "--json").stdout)] == served


def test_csv_is_safe_in_a_spreadsheet_and_blank_where_nothing_was_found(run, folder):
    rows = list(csv.DictReader(StringIO(run("screen", folder, "--csv").stdout)))
    assert [row["image"] for row in rows[:2]] == ["'=exports/[b]a.jpg", "'=exports/b;'=1.JPG"]
    assert [row["glaucoma"] for row in rows] == ["present", "", "", "present"]
    assert [row["quality"] for row in rows] == ["good", "poor", "", "good"]


def test_the_table_shows_findings_and_causes(run, folder):
    table = run("screen", folder).stdout
    for text in ("[b]a.jpg", "present 0.9", "not an image", "2 screened, 1 ungradable, 1 rejected"):
        assert text in table


@pytest.mark.parametrize("command", [("serve",), ("screen", "models")])
@pytest.mark.parametrize("fault", ["altered", "missing"])
def test_a_damaged_bundle_stops_the_start(run, tmp_path, command, fault):
    gate = tiny_bundle(tmp_path / "models") / "gate.onnx"
    gate.unlink() if fault == "missing" else gate.write_bytes(b"other")
    result = run(*command, RETINA_MODELS="models")
    assert result.exit_code == 1 and "gate.onnx" in result.stderr and fault in result.stderr


def test_a_bad_setting_is_named(run):
    result = run("keys", "list", RETINA_TIME_ZONE="Mars/Olympus")
    assert result.exit_code == 1 and "RETINA_TIME_ZONE" in result.stderr


def test_a_key_works_until_it_is_revoked(run, clinic):
    [key] = run("keys", "create", "grafana", "--role", "metrics").stdout.splitlines()
    run("keys", "create", "grafana", "--role", "metrics", "--site", "north")

    def status():
        return clinic.client.get("/metrics", headers={"Authorization": f"Bearer {key}"}).status_code

    assert "north" in run("keys", "list").stdout
    assert "'#1'" in run("keys", "revoke", "grafana").stderr
    assert status() == 200
    assert run("keys", "revoke", "#1").exit_code == 0
    assert status() == 401


ON_DEMAND = "pydicom pynetdicom imagecodecs typst openpyxl fontTools httpx2 torch onnx boto3 ray"
SERVING = "sqlalchemy alembic fastapi uvicorn jinja2"


def imported(log):
    lines = (line for line in log.splitlines() if line.startswith("import time:"))
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], "numpy PIL onnxruntime pydantic"), (["screen", SAMPLE_IMAGE], "")],
)
def test_a_command_imports_nothing_heavy_that_it_does_not_need(make_settings, arguments, unwanted):
    env = environment(make_settings()) | {"PYTHONPROFILEIMPORTTIME": "1"}
    run = subprocess.run([COMMAND, *arguments], env=env, capture_output=True, text=True, check=True)
    loaded = imported(run.stderr)
    assert "typer" in loaded and not loaded & set(f"{ON_DEMAND} {SERVING} {unwanted}".split())


@pytest.mark.server
def test_nor_does_the_server_up_to_its_first_report(make_settings, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with as_server(make_settings()) as clinic:
        clinic.screen(photograph(), eye_id="e")
        clinic.report("e")
    loaded = imported(clinic.log.read_text())
    assert "uvicorn" in loaded and not loaded & set(ON_DEMAND.split())


def test_a_file_that_cannot_be_read_is_refused_alone(run, folder, monkeypatch):
    class BadSector(FileIO):
        def readall(self):
            raise OSError(errno.EIO, "Input/output error")

    plain = Path.open
    monkeypatch.setattr(
        Path, "open", lambda p, *a, **k: BadSector(p) if p.name == "copy" else plain(p, *a, **k)
    )
    images = [json.loads(line) for line in run("screen", "--json", folder).stdout.splitlines()]
    assert images[0]["status"] == "screened" and images[3]["error"]["code"] == "unreadable_file"


def test_screen_says_what_positive_means_at_the_site(run, tmp_path):
    proof = evidence("north", clearing=Clearing({}, from_moderate=True))
    models = str(tiny_bundle(tmp_path / "models", validations=[proof]))
    (tmp_path / "a.jpg").write_bytes(photograph())
    for site, narrowed in (("north", True), ("default", False)):
        said = run("screen", "a.jpg", "--site", site, RETINA_MODELS=models).stdout
        assert ("Positive means: moderate or worse" in said) == narrowed
