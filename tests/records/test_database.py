from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

from app.records.columns import SchemaError
from app.records.database import Database
from app.records.schema import TABLES


@pytest.fixture
def database(make_settings):
    with closing(Database.open(make_settings())) as database:
        yield database


def test_the_migrations_build_the_tables(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), TABLES) == []


def test_a_newer_database_is_refused_untouched(database):
    with database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
        session.execute(text("DROP TABLE audit"))
    with pytest.raises(SchemaError, match="newer"):
        database.migrate()
    with database.reading() as session:
        assert session.scalar(text("SELECT version_num FROM alembic_version")) == "later"
    assert "audit" not in inspect(database.engine).get_table_names()
