"""Records what a release stores, for `tests/records/test_upgrades.py` to open in every later one.

Run it at each release: `python -m tests.releases.record tests/releases`. An archive that is
already there is never made again.
"""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from pydicom import uid

from app.records.access.sessions import create_admin_link
from app.records.backup import back_up, restore
from app.records.database import Database, newest_schema
from app.records.images.store import FolderStore
from app.settings import Settings
from tests.bundles import evidence, tiny_bundle
from tests.clinic import environment, in_process
from tests.clinician import Clinician, first_image
from tests.dicoms import wrap
from tests.histories import every_report, make_history
from tests.pictures import encode, photograph, picture
from tests.servers import postgres_program, postgres_server

DAY = "2026-03-25"


def everyday(clinic):
    make_history(clinic, "P1")
    make_history(clinic, "Zoë/2", seed=10, site="north")
    clinic.screen(photograph(20), eye_id="cleared", site="validated")
    clinic.screen(photograph(21, poor=True), eye_id="poor")
    moved = clinic.screen(("b.jpg", photograph(22)), ("c.jpg", photograph(23)), eye_id="e")
    clinic.screen(("a.jpg", photograph(24)), eye_id="e")
    doctor = Clinician(clinic)
    doctor.review("e", "refer", findings={"glaucoma": "present"})
    doctor.post(f"{first_image(moved)}/move", {"patient_id": "P3", "laterality": "R"})
    doctor.review("poor", "retake")
    clinic.screen(baseline_dicom(30, "sent"))
    clinic.key("admin")
    with clinic.database.writing() as session:
        create_admin_link(session)


def baseline_dicom(seed, patient):
    named = {"PatientID": patient, "SOPInstanceUID": f"2.25.{seed}"}
    image = picture(seed)
    return wrap(encode(image), image.size, uid.JPEGBaseline8Bit, **named)


def awkward(clinic):
    """What a later release may refuse, or must put right."""
    for seed, patient in enumerate(("P17", "p17", "P17\u200b", "Ｑ５"), 40):
        clinic.post(photograph(seed), patient_id=patient, laterality="L", captured_at=DAY)
    clinic.post(photograph(45), eye_id="B-L", laterality="R", captured_at=DAY)
    for seed, eye_id in enumerate(("first", "second"), 46):
        clinic.post(photograph(seed), eye_id=eye_id, patient_id="twice", laterality="R")
    clinic.screen(photograph(50), patient_id="Gone4711", laterality="L")
    clinic.get("/v1/worklist", search="Gone4711")
    clinic.client.post(
        "/v1/erasures", json={"patient_id": "Gone4711"}, headers=clinic.headers("admin")
    )
    doctor, at = Clinician(clinic, "findings"), {"site": "findings", "captured_at": DAY}
    clinic.screen(*(photograph(n, poor=True) for n in (60, 61, 62)), eye_id="graded", **at)
    doctor.grade(doctor.next_case(), diabetic_retinopathy="present")
    clinic.screen(photograph(63), photograph(64), eye_id="graded", **at)
    only = clinic.screen(photograph(65), eye_id="withdrawn", **at)
    doctor.review("withdrawn", "refer")
    doctor.post(f"{first_image(only)}/withdraw", {})


def import_a_study(settings, folder):
    folder.mkdir()
    (folder / "old.dcm").write_bytes(baseline_dicom(31, "imported"))
    command = [sys.executable, "-c", "from app.cli import main; main()", "import", folder]
    subprocess.run(command, env=environment(settings), check=True)


def answers(clinic):
    visits = [visit for visit, report in every_report(clinic.database).items() if report.images]
    return [
        {
            "key": clinic.key("clinician", site),
            "site": site,
            "url": f"/v1/eyes/{quote(eye_id, safe='')}/report?date={day}",
            "report": clinic.report(eye_id, site, date=day),
        }
        for site, eye_id, day in visits
    ]


def dump_from_postgresql(backup, scratch):
    with postgres_server() as server, closing(Database(url := server.new_database())) as database:
        database.migrate()
        restore(backup, database, FolderStore(scratch / "unused"), scratch)
        command = [postgres_program("pg_dump"), "--no-owner", "--inserts", url]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    # The others are commands for psql.
    return "".join(line for line in lines if not line.startswith("\\"))


def record(archive, scratch):
    kept, validations = scratch / "kept", [evidence("validated"), evidence("findings")]
    models = tiny_bundle(kept / "models", validations=validations)
    settings = Settings(data_dir=kept / "data", models=models, time_zone="UTC")
    with in_process(settings) as clinic:
        everyday(clinic)
        awkward(clinic)
        import_a_study(settings, scratch / "archive")
        (kept / "answers.json").write_text(json.dumps(answers(clinic)))
        back_up(clinic.database, clinic.service.store, kept / "backup")
    (kept / "postgresql.sql").write_text(dump_from_postgresql(kept / "backup", scratch))
    shutil.make_archive(archive, "xztar", kept, owner="root", group="root")


if __name__ == "__main__":
    archive = Path(sys.argv[1], newest_schema()).absolute()
    if archive.with_suffix(".tar.xz").exists():
        sys.exit(f"Schema {archive.name} is already recorded.")
    with TemporaryDirectory() as scratch:
        record(archive, Path(scratch))
