"""Connections, transactions and migrations."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, create_engine, event, select, text
from sqlalchemy.orm import Session

from app.records.tables import KeyRow
from app.settings import Settings

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the migrations inside the package; a checkout has them beside it.
MIGRATIONS = (
    _PACKAGE / "alembic" if (_PACKAGE / "alembic").is_dir() else _PACKAGE.parent / "alembic"
)
_MIGRATION_LOCK = 0x5245_5449


class SchemaError(Exception):
    """The database cannot be used by this version. The message says why."""


class Database:
    def __init__(self, url: str) -> None:
        # Parameters hold patients' ids, and errors end up in logs.
        self.engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, max_overflow=35)
        if self.engine.dialect.name == "sqlite":
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
            self._reader = self.engine
        else:
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._writer = self.engine.execution_options(writing=True)

    @classmethod
    def open(cls, settings: Settings) -> "Database":
        """Connect, and bring the schema up to date."""
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = cls(settings.database)
        database.migrate()
        return database

    def reading(self) -> Session:
        """A session that sees one snapshot, and holds up no writer."""
        return Session(self._reader)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that is on disk once the block ends."""
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with self._writer.begin() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            current = MigrationContext.configure(connection).get_current_revision()
            if current and current not in known:
                raise SchemaError(
                    f"The database has schema {current}, which is newer than this version of "
                    "Retina Screen. It was left untouched: upgrade Retina Screen."
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def ping(self) -> None:
        with self.reading() as session:
            session.execute(select(KeyRow.id).limit(1))

    def close(self) -> None:
        self.engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Leaves BEGIN to `_begin_sqlite`.
    connection.isolation_level = None
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that starts by reading fails, and does not wait, if it meets another writer.
    writing = connection.get_execution_options().get("writing")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
