"""What Windows would break, as far as it can be staged here."""

import mimetypes
import os
import subprocess

import pytest

from tests.clinic import COMMAND, as_server, environment
from tests.pictures import photograph

pytestmark = pytest.mark.server

CODE_PAGE = {"PYTHONIOENCODING": "cp1252"}
"""What Python gives a redirected stream on a Western European Windows."""


@pytest.fixture
def exports(tmp_path):
    (folder := tmp_path / "exports").mkdir()
    (folder / "Ł1-20260325@093012-L1.jpg").write_bytes(photograph())
    return folder


def test_a_redirected_watcher_writes_any_name_and_loads_no_runtime(
    make_settings, exports, tmp_path
):
    with as_server(make_settings()) as clinic:
        options = ["--url", str(clinic.client.base_url), "--state", tmp_path / "state"]
        command = [COMMAND, "watch", exports, *options, "--once", "--settle=0"]
        variables = CODE_PAGE | {
            "RETINA_KEY": clinic.key("station"),
            "PYTHONPROFILEIMPORTTIME": "1",
        }
        result = subprocess.run(command, env=os.environ | variables, capture_output=True)
    assert result.returncode == 0 and "GOOD    Ł1-" in result.stdout.decode()
    assert b"app.watch.watcher" in result.stderr and b"onnxruntime" not in result.stderr


def test_a_redirected_table_is_utf_8(make_settings, exports):
    command, variables = [COMMAND, "screen", "--csv", exports], environment(make_settings())
    result = subprocess.run(command, env=variables | CODE_PAGE, capture_output=True, check=True)
    assert "Ł1-" in result.stdout.decode()


def test_scripts_are_served_as_scripts_whatever_the_registry_says(open_clinic, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    answer = open_clinic().client.get("/static/api.js")
    assert answer.headers["content-type"].startswith("text/javascript")
