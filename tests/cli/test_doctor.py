import re
import shutil
import sys
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from tests.clinic import free_port
from tests.pictures import photograph


@pytest.fixture
def doctor(run):
    def faults(*options, **variables):
        """What is said of each check that fails."""
        result = run("doctor", *options, COLUMNS="400", **variables)
        lines = re.findall(r"^(ok|FAIL) +(\w+) +(.*(?:\n .*)*)", result.stdout, re.MULTILINE)
        found = {name: said for verdict, name, said in lines if verdict == "FAIL"}
        assert len(lines) == 7 and result.exit_code == bool(found), result.output
        return found

    return faults


def test_a_new_install_is_well_and_gets_no_data_folder(doctor, tmp_path):
    assert doctor() == {} and not (tmp_path / "data").exists()


def test_an_altered_original_is_found(doctor, clinic):
    clinic.screen(photograph(1), photograph(2), eye_id="e")
    assert doctor() == {}
    original, _ = clinic.service.store.folder.glob("??/??/*")
    original.write_bytes(b"rot")
    assert re.search(f"1 of 2.*backup.*{original.name}", doctor("--every-image")["images"], re.S)


def test_a_newer_database_and_an_open_folder_are_found(doctor, clinic, tmp_path):
    with clinic.database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    (tmp_path / "data").chmod(0o755)
    faults = doctor()
    assert "upgrade Retina Screen" in faults["database"] and "chmod" in faults["disk"]


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "a@b:hunter2", "a@b/hunter2"])
def test_an_unreachable_database_is_named_without_its_password(doctor, password):
    faults = doctor(RETINA_DATABASE_URL=f"postgres://me:{password}@127.0.0.1:{free_port()}/retina")
    assert "RETINA_DATABASE_URL" in faults["database"] and "hunter2" not in str(faults)


def test_a_missing_extra_is_named(doctor, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "'.[postgres]'" in doctor(RETINA_DATABASE_URL="postgresql://127.0.0.1/db")["database"]


def test_a_broken_bundle_two_runtimes_and_a_full_disk_are_found(doctor, monkeypatch):
    both = [SimpleNamespace(name=name, version="1") for name in ("onnxruntime", "onnxruntime-gpu")]
    monkeypatch.setattr("app.cli.checks.distributions", lambda: both)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    faults = doctor(RETINA_MODELS="nowhere")
    assert "RETINA_MODELS" in faults["bundle"] and "pip uninstall" in faults["runtime"]
    assert "Free some" in faults["disk"]


@pytest.mark.server
def test_a_bucket_is_tried(doctor, seaweed):
    bucket, endpoint = seaweed.new_bucket().values()
    assert doctor(RETINA_S3_BUCKET=bucket, RETINA_S3_ENDPOINT=endpoint) == {}
    faults = doctor(RETINA_S3_BUCKET=bucket, RETINA_S3_ENDPOINT=endpoint, AWS_ACCESS_KEY_ID="x")
    assert "AWS_ACCESS_KEY_ID" in faults["storage"]
