"""What any release stored opens whole, through every migration there is."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from app.records import database as databases
from app.records.backup import addresses
from app.records.database import MIGRATIONS, Database, SchemaError, newest_schema
from tests.histories import every_row, make_history
from tests.releases.opening import RELEASES, as_far_as, load_dump, unpack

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
        assert as_far_as(answer["report"], now.json()) == answer["report"]
    assert all(map(clinic.service.store.intact, addresses(clinic.database)))
    make_history(clinic, "new", seed=100, site="new")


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
