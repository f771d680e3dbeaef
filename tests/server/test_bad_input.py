"""Seeded bad input, aimed only at the server that the test starts."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clinic import as_server
from tests.dicoms import optos
from tests.forms import dicoms, exports
from tests.pacs import related
from tests.pictures import picture

pytestmark = pytest.mark.server

ROUNDS = int(os.environ.get("RETINA_TEST_MUTATIONS", 20))
"""For each kind of file."""
HOOKS = {
    "SCHEMATHESIS_HOOKS": "tests.schemathesis_hooks",
    "PYTHONPATH": str(Path(__file__).parents[2]),
}


def mutate(content, dice):
    damaged = bytearray(content)
    for _ in range(dice.randint(1, 4)):
        # Mostly in the headers, where one byte changes how the rest is read.
        at = dice.randrange(min(len(damaged) + 1, dice.choice([200, 1200, 1200, 10**9])))
        size = dice.choice([1, 1, 2, 4, 64])
        new = dice.choice([dice.randbytes(size), b"\xff" * size, bytes(size)])
        gone = dice.choices([size, 0, 2 * size, len(damaged)], [12, 1, 1, 1])[0]
        damaged[at : at + gone] = new
    return bytes(damaged)


def assert_unharmed(clinic):
    assert clinic.client.get("/readyz").is_success
    log = clinic.log.read_text()
    assert " ERROR " not in log and "P17" not in log, log[log.find(" ERROR ") :][:4000]


def test_damaged_files_and_bodies_are_answered(make_settings):
    dice, image = random.Random(6), picture(size=(96, 72))
    with as_server(make_settings(max_megapixels=4)) as clinic:
        for name, content in (exports(image) | dicoms(image)).items():
            for _ in range(ROUNDS):
                response = clinic.post(mutate(content, dice), eye_id=name, site=name)
                assert response.status_code < 500, (name, clinic.log.read_text()[-4000:])
        body = related(optos(image), optos(picture(1, size=(96, 72))))
        headers = clinic.headers("station") | {"Content-Type": "multipart/related; boundary=b"}
        for _ in range(20 * ROUNDS):
            damaged = mutate(body, dice)
            response = clinic.client.post("/dicom-web/studies", content=damaged, headers=headers)
            assert response.status_code < 500, clinic.log.read_text()[-4000:]
        assert_unharmed(clinic)


def test_schemathesis_finds_no_failure(make_settings, tmp_path):
    with as_server(make_settings()) as clinic:
        clinic.screen(optos())
        checks = "not_a_server_error,status_code_conformance,content_type_conformance"
        run = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run"),
                str(clinic.client.base_url.join("/openapi.json")),
                *("--header", f"Authorization: Bearer {clinic.key('admin')}"),
                *("--checks", f"{checks},response_schema_conformance"),
                *("--phases", "examples,coverage,fuzzing", "--seed", "6", "--max-examples", "30"),
                *("--generation-database", "none", "--request-timeout", "60", "--no-color"),
                *("--max-redirects", "0", "--suppress-health-check", "all"),
            ],
            cwd=tmp_path,
            env=os.environ | HOOKS | {"NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert_unharmed(clinic)
