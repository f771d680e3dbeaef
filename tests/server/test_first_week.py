"""docs/first-week.md, from its keys to its switch-over, as it is written."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.clinic import COMMAND, as_server, environment
from tests.pictures import photograph
from tests.programs import program

PAGE = (Path(__file__).parents[2] / "docs/first-week.md").read_text()
ILL = {"grade": "moderate", "macular_edema": 0.9, "glaucoma": 0.9}


def write_archive(folder):
    (folder / "archive").mkdir()
    rows = re.findall(r"```csv\n(.*)", PAGE)
    for n in range(60):
        traits, said = (ILL, "moderate,present,present") if n < 50 else ({}, "none,absent,absent")
        (folder / f"archive/{n}.jpg").write_bytes(photograph(n, **traits))
        rows.append(f"{n}.jpg,{n // 2},{'LR'[n % 2]},2025-03-14,{said}")
    (folder / "grades.csv").write_text("\n".join(rows))


@pytest.mark.server
@pytest.mark.sqlite
def test_the_pages_commands_end_with_a_cleared_patient(
    make_settings, graded_bundle, open_clinic, tmp_path
):
    for name in ("curl", "unzip"):
        program(name, name)
    write_archive(tmp_path)
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports/P-20260325@093012-L.jpg").write_bytes(photograph(100))
    blocks = re.findall(r"```sh\n(.*?)```", PAGE[PAGE.index("## 2. ") :], re.DOTALL)
    script = re.sub(r"(retina-screen watch .*)", r"\1 --once --settle 0 --state .", "".join(blocks))
    settings = make_settings(models=graded_bundle)
    with as_server(settings) as clinic:
        url, env = str(clinic.client.base_url), environment(settings)
        env |= {"RETINA_URL": url, "PATH": f"{Path(COMMAND).parent}:{env['PATH']}"}
        script = script.replace("http://127.0.0.1:8000", url)
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True)
    clinic = open_clinic(models=tmp_path / "validated")
    assert clinic.report("P-L")["recommendation"] == "review"
    for side in "LR":
        clinic.screen(photograph(200 + ord(side)), patient_id="Q", laterality=side)
    outcome = clinic.get("/v1/patients/Q/report").json()
    assert (outcome["recommendation"], outcome["final"]) == ("no_referral", True)
