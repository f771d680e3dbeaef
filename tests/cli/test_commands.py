import csv
import json
import subprocess
import sys
from io import StringIO

import pytest
from typer.testing import CliRunner

from app.cli import cli
from tests.bundles import tiny_bundle
from tests.clinic import environment
from tests.pictures import photograph


@pytest.fixture
def run(make_settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = environment(make_settings())
    return lambda *arguments, **env: CliRunner().invoke(cli, arguments, env=usual | env)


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


def test_starting_the_command_imports_nothing_heavy():
    script = "import sys, app.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "sqlalchemy", "fastapi", "onnxruntime", "pydantic"} & set(loaded)
