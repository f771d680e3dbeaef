"""A consistent copy of the database and its originals, laid out as a data folder."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from sqlalchemy import func, insert, select, text
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from app.records.database import Database
from app.records.images.store import IMAGES, FolderStore, ImageStore, sync
from app.records.locks import lock
from app.records.schema import TABLES
from app.records.tables import ImageRow
from app.screening.refusal import Refusal
from app.settings import DATABASE_FILE

Track: TypeAlias = Callable[[Sequence[str]], Iterable[str]]
"""Shows progress through a list."""
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Copy:
    originals: int
    damaged: list[str]
    """The addresses of those that were missing or altered, and so not copied."""


def back_up(database: Database, store: ImageStore, folder: Path, track: Track = iter) -> Copy:
    """The database is put in place last, so a folder that has one is a whole backup."""
    if not database.is_sqlite:
        raise Refusal(
            "not_sqlite",
            "Back up PostgreSQL with pg_dump, and then copy the images: see docs/backups.md.",
        )
    if folder.exists() and any(folder.iterdir()):
        raise Refusal("not_empty", f"{folder} is not empty. Name a new folder for each backup.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    snapshot, copies = folder / "unfinished.db", FolderStore(folder / IMAGES)
    copied: set[str] = set()
    damaged: set[str] = set()
    while True:
        wanted = _snapshot(database, snapshot)
        # An original is stored before its row, so one that is gone was erased, or is lost.
        # A second snapshot tells which.
        new = sorted(wanted - copied - damaged)
        failed = set(_copy_originals(store, copies, track(new)))
        copied, damaged = copied | (set(new) - failed), damaged | failed
        if not failed:
            break
    for erased in copied - wanted:
        copies.delete(erased)
    sync(snapshot)
    snapshot.rename(folder / DATABASE_FILE)
    sync(folder)
    return Copy(len(wanted & copied), sorted(wanted & damaged))


def restore(
    folder: Path, database: Database, store: ImageStore, scratch: Path, track: Track = iter
) -> Copy:
    """Into an empty database of either kind. Its rows appear at once, after their originals."""
    with database.reading() as session:
        _require_empty(session)
    discard_unfinished_restores(scratch)
    with TemporaryDirectory(dir=scratch) as temporary:
        # The backup may have an older schema, and is never written to.
        file = shutil.copyfile(folder / DATABASE_FILE, Path(temporary, DATABASE_FILE))
        with closing(Database(f"sqlite:///{file}")) as backup:
            if not _is_sound(backup):
                raise Refusal(
                    "damaged", f"{folder / DATABASE_FILE} is damaged. Use another backup."
                )
            backup.migrate()
            wanted = sorted(addresses(backup))
            damaged = _copy_originals(FolderStore(folder / IMAGES), store, track(wanted))
            with backup.reading() as source, database.writing() as target:
                _copy_rows(source, target)
    return Copy(len(wanted) - len(damaged), damaged)


def discard_unfinished_restores(scratch: Path) -> None:
    """One that is killed leaves its copy of the backup's database."""
    for copy in scratch.glob(f"tmp{'?' * 8}/{DATABASE_FILE}"):
        shutil.rmtree(copy.parent)


def addresses(database: Database) -> set[str]:
    """Of every original that is on record."""
    with database.reading() as session:
        return set(session.scalars(select(ImageRow.sha256)))


def _snapshot(database: Database, file: Path) -> set[str]:
    file.unlink(missing_ok=True)
    with closing(database.engine.raw_connection()) as connection:
        connection.cursor().execute("VACUUM INTO ?", [str(file)])
    with closing(Database(f"sqlite:///{file}")) as snapshot:
        return addresses(snapshot)


def _copy_originals(source: ImageStore, target: ImageStore, wanted: Iterable[str]) -> list[str]:
    damaged = []
    for sha256 in wanted:
        try:
            with source.open_intact(sha256) as file:
                target.put(file)
        except Refusal:
            damaged.append(sha256)
    return damaged


def _is_sound(backup: Database) -> bool:
    with suppress(DatabaseError), backup.reading() as session:
        return session.scalar(text("PRAGMA integrity_check")) == "ok" and bool(backup.schema())
    return False


def _require_empty(session: Session) -> None:
    if any(
        session.execute(select(1).select_from(t).limit(1)).first() for t in TABLES.sorted_tables
    ):
        raise Refusal(
            "not_empty",
            "The database already holds keys or records, and was left as it is. "
            "Restore into a new RETINA_DATA_DIR or a new database, before its first start.",
        )


def _copy_rows(source: Session, target: Session) -> None:
    lock(target, "restore")
    _require_empty(target)
    for table in TABLES.sorted_tables:
        rows = source.execute(select(table), execution_options={"yield_per": _ROWS_AT_ONCE})
        for some in rows.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in some])
    # The ids of erased rows stay spent, too.
    spent = {row.name: row.seq for row in source.execute(text("SELECT * FROM sqlite_sequence"))}
    for table in TABLES.sorted_tables:
        if (serial := table.autoincrement_column) is None:
            continue
        if not (last := spent.get(table.name) or source.scalar(select(func.max(serial)))):
            continue
        if target.connection().dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, last)))
        elif table.name in spent:
            values = {"name": table.name, "last": last}
            target.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
            target.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)
