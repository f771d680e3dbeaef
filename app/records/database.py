"""Connections, transactions and migrations."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from app.records.columns import SchemaError
from app.records.locks import lock, lock_id
from app.records.tables import KeyRow
from app.records.visits.counts import count_uncounted
from app.records.visits.outcomes import refresh_stale_visits
from app.settings import Settings

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the migrations inside the package; a checkout has them beside it.
MIGRATIONS = (
    _PACKAGE / "alembic" if (_PACKAGE / "alembic").is_dir() else _PACKAGE.parent / "alembic"
)
_POSTGRESQL_TIMEOUTS = {"connect_timeout": "10", "tcp_user_timeout": "30000"}
"""Seconds and milliseconds. Without them, a server that vanishes holds requests for minutes."""
_SQLITE_PRAGMAS = (
    *("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"),
    # Else an erased patient's rows would linger in free pages.
    "secure_delete=ON",
)
LOG_PATIENCE_SECONDS = 5.0


class Database:
    def __init__(self, url: str) -> None:
        place = _parse(url)
        remote = place.get_backend_name() != "sqlite"
        # Parameters hold patients' ids, and errors end up in logs.
        self.engine = create_engine(
            place, hide_parameters=True, pool_pre_ping=remote, max_overflow=35
        )
        if self.is_sqlite:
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

    @classmethod
    def existing(cls, settings: Settings) -> "Database":
        """Connect, without making or migrating anything."""
        database = cls(settings.database)
        if database.is_missing or database.schema() is None:
            raise SchemaError(
                f"There are no records in {database.place}. "
                "Set RETINA_DATA_DIR or RETINA_DATABASE_URL as the service has it."
            )
        return database

    def reading(self) -> Session:
        """A session that sees one snapshot, and holds up no writer."""
        return Session(self._reader)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that is on disk once the block ends."""
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    @property
    def is_sqlite(self) -> bool:
        return self.engine.dialect.name == "sqlite"

    @property
    def place(self) -> str:
        """For people, so with no password."""
        url = self.engine.url
        return str(Path(url.database or "").absolute() if self.is_sqlite else url.set(query={}))

    @property
    def is_missing(self) -> bool:
        """Connecting to a SQLite file would make it."""
        return self.is_sqlite and not Path(self.place).exists()

    @contextmanager
    def turn(self, name: str) -> Iterator[bool]:
        """Whether this replica has the named job to itself. A replica that dies gives it up."""
        if self.is_sqlite:
            yield True
            return
        with self.engine.begin() as connection:
            yield bool(connection.scalar(select(func.pg_try_advisory_xact_lock(lock_id(name)))))

    def schema(self) -> str | None:
        """The revision, or None for an empty database. Refuses one that is newer than the code."""
        with self._reader.connect() as connection:
            return _schema(connection)

    def migrate(self) -> None:
        with self.migrating() as connection:
            config = _alembic()
            config.attributes["connection"] = connection
            before = _schema(connection)
            command.upgrade(config, "head")
            with Session(connection) as session:
                refresh_stale_visits(session)
                if _schema(connection) != before:
                    count_uncounted(session)
                session.flush()

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        """A transaction in which tables may be rebuilt. It fails if a row has lost its parent.

        SQLite alters a table by copying and dropping it, and with foreign keys on, the drop
        deletes every row that hangs on it. They can be switched only between transactions.
        """
        with self._writer.connect() as connection:
            if self.is_sqlite:
                # It never returns to the pool.
                connection.detach()
                connection.connection.cursor().execute("PRAGMA foreign_keys=OFF")
            with connection.begin():
                lock(Session(connection), "migrations")
                before = _schema(connection)
                yield connection
                if self.is_sqlite and _schema(connection) != before:
                    _require_parents(connection)

    def require_newest_schema(self) -> None:
        if self.schema() != newest_schema():
            raise SchemaError("The database is older than this version. Start the service first.")

    def wipe_old_copies(self) -> bool:
        """Rewrite a SQLite file, and empty its log. False on a full disk, or during a long read.

        `secure_delete` is not enough: a row that moves to another page is not wiped where it was.
        """
        if not self.is_sqlite:
            return True
        # The first try spares the rewrite while a backup runs.
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.place, timeout=30)) as own:
            if self.empty_the_log():
                own.execute("VACUUM")
                return self.empty_the_log()
        return False

    def empty_the_log(self) -> bool:
        deadline = time.monotonic() + LOG_PATIENCE_SECONDS
        # Writers wait while this waits for readers, so it waits in short turns.
        with closing(sqlite3.connect(self.place, timeout=1)) as own:
            while own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.2)
        return True

    def ping(self) -> None:
        with self.reading() as session:
            session.execute(select(KeyRow.id).limit(1))

    def close(self) -> None:
        self.engine.dispose()


def newest_schema() -> str | None:
    return ScriptDirectory.from_config(_alembic()).get_current_head()


def _alembic() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _schema(connection: Connection) -> str | None:
    known = {script.revision for script in ScriptDirectory.from_config(_alembic()).walk_revisions()}
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in known:
        raise SchemaError(
            f"The database has schema {current}, which is newer than this version of "
            "Retina Screen. It was left untouched: upgrade Retina Screen."
        )
    return current


def _require_parents(connection: Connection) -> None:
    if orphan := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise SchemaError(
            f"The upgrade would leave rows of {orphan.table} without their {orphan.parent}, "
            "so it was undone. The database is as it was."
        )


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except ValueError:
        url = None
    # Any later error would quote the piece of the password that was taken for a host or a port.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise ArgumentError(
            "Its URL is malformed. Percent-encode the password, or put it in PGPASSWORD."
        )
    if url.get_backend_name() != "postgresql":
        return url
    return url.set(query={**_POSTGRESQL_TIMEOUTS, **url.query})


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Leaves BEGIN to `_begin_sqlite`.
    connection.isolation_level = None
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that starts by reading fails, and does not wait, if it meets another writer.
    writing = connection.get_execution_options().get("writing")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
