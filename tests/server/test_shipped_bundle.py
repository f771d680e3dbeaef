import csv
import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.clinic import as_server

pytestmark = pytest.mark.server

ROOT = Path(__file__).parents[2]


def test_optos_eyes_get_reports_that_survive_a_restart(make_settings, test_data):
    folder, settings = test_data / "optos", make_settings(models=None)
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    eyes = {eye: [row for row in rows if row["eye"] == eye][:3] for eye in ("e01", "e18", "e27")}
    with as_server(settings) as clinic:
        for eye, images in eyes.items():
            files = [(row["image"], (folder / row["image"]).read_bytes()) for row in images]
            clinic.screen(*files, eye_id=eye, laterality=images[0]["laterality"])
        for angiogram in (folder / "angiograms").iterdir():
            assert clinic.post(angiogram.read_bytes(), eye_id="a").json()["code"] == "not_a_retina"
        reports = {eye: clinic.report(eye) for eye in eyes}
    for eye, report in reports.items():
        assert report["visit"]["images"] == len(eyes[eye])
        assert report["recommendation"] != "no_referral"
    assert any(report["consensus"] for report in reports.values())
    with as_server(settings) as clinic:
        assert {eye: clinic.report(eye) for eye in eyes} == reports


def test_the_readme_example_screens_the_sample(make_settings, tmp_path):
    commands = re.findall(r"^curl (?:.*\\\n)*.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    (tmp_path / "app").symlink_to(ROOT / "app")
    with as_server(make_settings(models=None)) as clinic:
        address = f"127.0.0.1:{clinic.client.base_url.port}"
        local = [command.replace("127.0.0.1:8000", address) for command in commands[:2]]
        answer, report = (
            json.loads(subprocess.check_output(command, shell=True, cwd=tmp_path))
            for command in local
        )
    assert answer["images"][0]["status"] == "screened"
    assert answer["eyes"] == [report]
