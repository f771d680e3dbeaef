"""What any release stored opens whole, through every migration there is."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from app.records import database as databases
from app.records.backup import addresses
from app.records.columns import Frozen, SchemaError
from app.records.database import MIGRATIONS, Database, newest_schema
from tests.clinician import Clinician
from tests.dicoms import transcoded
from tests.histories import every_row, make_history
from tests.pictures import photograph
from tests.releases.opening import RELEASES, as_far_as, load_dump, unpack
from tests.releases.record import baseline_dicom

pytestmark = pytest.mark.sqlite


def counts(file):
    with closing(sqlite3.connect(file)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {t: database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for [t] in tables}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    "way", ["data", "backup", pytest.param("postgresql", marks=pytest.mark.server)]
)
def test_every_row_report_key_and_image_comes_through(
    request, release, way, tmp_path, run, open_clinic
):
    answers, settings = unpack(release, tmp_path), {}
    before = counts(tmp_path / "backup/retina.db")
    if way == "backup":
        shutil.rmtree(tmp_path / "data")
        assert run("restore", "backup").exit_code == 0
    if way == "postgresql":
        empty = request.getfixturevalue("postgres").new_database()
        settings["database_url"] = load_dump(tmp_path, empty)
    clinic = open_clinic(**settings)
    assert clinic.database.schema() == newest_schema()
    for table, rows in every_row(clinic.database).items():
        assert table not in before or len(rows) == before[table] > 0, table
    for answer in answers:
        now = clinic.client.get(answer["url"], headers={"Authorization": f"Bearer {answer['key']}"})
        # The findings that schema 0004 lost are put right.
        if answer["site"] != "findings":
            assert as_far_as(answer["report"], now.json()) == answer["report"]
    assert all(map(clinic.service.store.is_intact, addresses(clinic.database)))
    if release == "0004":
        findings_are_open_again(clinic)
        archives_are_history_and_patients_have_names(clinic)
        instances_are_known(clinic)
        colliding_ids_stay_apart(clinic, run, settings)
        the_erased_are_hashed(clinic)
        images = clinic.get("/v1/eyes/e/chart").json()["images"].values()
        assert {image["file"]: image["number"] for image in images} == {"a.jpg": 1, "c.jpg": 2}
    make_history(clinic, "new", seed=100, site="new")


@pytest.mark.parametrize(("eye_id", "state"), [("x-L", "cleared"), ("x-R", "open")])
def test_an_all_clear_stands_only_if_the_images_show_the_side_that_the_id_names(
    tmp_path, open_clinic, eye_id, state
):
    unpack("0004", tmp_path)
    with closing(sqlite3.connect(tmp_path / "data/retina.db")) as database, database:
        database.execute("UPDATE eyes SET eye_id = ? WHERE eye_id = 'cleared'", [eye_id])
        left = "json_set(assessment, '$.anatomy.laterality', 'left')"
        database.execute(f"UPDATE results SET assessment = {left}")
    clinic = open_clinic()
    assert clinic.report(eye_id, "validated")["state"] == state
    stored = "SELECT state FROM visits JOIN eyes ON eyes.id = eye_pk WHERE eye_id = ?"
    with closing(sqlite3.connect(tmp_path / "data/retina.db")) as database:
        assert database.execute(stored, [eye_id]).fetchall() == [(state,)]


def findings_are_open_again(clinic):
    assert Clinician(clinic, "findings").worklist() == ["withdrawn", "graded"]
    [reason] = clinic.report("graded", "findings")["reasons"]
    assert reason["message"].startswith("Diabetic retinopathy: present")


def archives_are_history_and_patients_have_names(clinic):
    assert clinic.report("imported-L")["history"]
    sent = clinic.get("/v1/patients/sent/report").json()
    assert sent["name"] and not sent["history"]


def instances_are_known(clinic):
    for stored in (baseline_dicom(30, "sent"), baseline_dicom(31, "imported")):
        assert clinic.screen(transcoded(stored))["images"][0]["duplicate"]


def colliding_ids_stay_apart(clinic, run, settings):
    at = {"laterality": "L", "captured_at": "2026-03-25"}
    for seed, patient in enumerate(("P17", "p17", "P17\u200b", "Ｑ５"), 200):
        [report] = clinic.screen(photograph(seed), patient_id=patient, **at)["eyes"]
        assert (report["patient_id"], report["visit"]["images"]) == (patient, 2)
    assert clinic.screen(photograph(210), patient_id="Q5", **at)["eyes"][0]["eye_id"] == "Ｑ５-L"
    clinic.screen(photograph(211), eye_id="B-L", laterality="R")
    clinic.screen(photograph(212), eye_id="second", patient_id="twice", laterality="R")
    said = run("doctor", RETINA_DATABASE_URL=settings.get("database_url", ""), COLUMNS="300").stdout
    for listed in (r"'P17-L', 'p17-L', 'P17\u200b-L'", "'first', 'second'", "right: 'B-L'"):
        assert listed in said


def the_erased_are_hashed(clinic):
    found = clinic.get("/v1/audit", role="admin", eye_id="Gone4711-L").json()
    assert [entry["action"] for entry in found] == ["erased", "sent"]
    assert "Gone4711" not in str([tuple(row) for row in every_row(clinic.database)["audit"]])


@pytest.fixture
def migrate_with(tmp_path, monkeypatch, make_settings):
    """Takes a filled database through one more migration, which must leave every row."""

    def migrate(code):
        unpack(RELEASES[0], tmp_path)
        with closing(Database.open(make_settings())) as database:
            before, head = every_row(database), newest_schema()
            folder = shutil.copytree(MIGRATIONS, tmp_path / "alembic")
            (folder / "versions/next.py").write_text(
                f"from alembic import op\nrevision, down_revision = 'next', {head!r}\n"
                f"def upgrade():\n    {code}\n"
            )
            monkeypatch.setattr(databases, "MIGRATIONS", folder)
            try:
                database.migrate()
            finally:
                assert every_row(database) == before
                with database.writing() as session:
                    assert session.connection().exec_driver_sql("PRAGMA foreign_keys").scalar()

    return migrate


def test_rebuilding_a_table_deletes_nothing(migrate_with):
    migrate_with("with op.batch_alter_table('eyes', recreate='always'): pass")
    assert newest_schema() == "next"


def test_a_migration_that_orphans_rows_is_undone(migrate_with):
    with pytest.raises(SchemaError, match="without their eyes"):
        migrate_with("op.execute('DELETE FROM eyes')")


def test_stored_json_is_upgraded_from_its_version_and_never_misread():
    old, new = (
        Frozen(tuple[int, ...]),
        Frozen(dict[str, int], (lambda values: {"sum": sum(values)},)),
    )
    for stored in (
        "[1,2]",
        old.process_bind_param((1, 2), None),
        new.process_bind_param({"sum": 3}, None),
    ):
        assert new.process_result_value(stored, None) == {"sum": 3}
    with pytest.raises(SchemaError, match="newer"):
        old.process_result_value(stored, None)
