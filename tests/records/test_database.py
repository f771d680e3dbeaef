import hashlib
from contextlib import closing
from io import BytesIO

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from app.records.database import Database, SchemaError
from app.records.store import ImageStore, writing_durably
from app.records.tables import Base


@pytest.fixture
def database(make_settings):
    with closing(Database.open(make_settings())) as database:
        yield database


def test_the_migrations_build_the_tables(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_newer_database_is_refused(database):
    with database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(SchemaError, match="newer"):
        database.migrate()


def test_a_file_is_stored_under_its_hash(tmp_path):
    store = ImageStore(tmp_path / "images")
    address = store.put(BytesIO(b"image"))
    assert address == hashlib.sha256(b"image").hexdigest()
    with store.open(address) as file:
        assert file.read() == b"image"


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), writing_durably(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError("The disk is full.")
    assert list(tmp_path.iterdir()) == []
