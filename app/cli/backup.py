"""retina-screen backup, and restore"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.failures import explained, load_settings

if TYPE_CHECKING:
    from app.records.backup import Copy


def backup(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new folder for the copy.")],
) -> None:
    """Copy the SQLite database and its images, while the service runs."""
    from app.records.backup import back_up
    from app.records.database import Database
    from app.records.images.stores import open_store

    with explained():
        settings = load_settings()
        with closing(Database.existing(settings)) as database:
            copy = back_up(database, open_store(settings), folder, _track)
    _tell(copy, f"Copied the database and {copy.originals} images to {folder}.")


def restore(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A backup.")],
) -> None:
    """Put a backup into a new data folder, or into an empty PostgreSQL database."""
    from app.records import backup
    from app.records.database import Database
    from app.records.images.stores import open_store
    from app.settings import DATABASE_FILE

    if not (folder / DATABASE_FILE).is_file():
        raise typer.BadParameter(f"{folder} has no {DATABASE_FILE}, so it is no finished backup.")
    if (folder / f"{DATABASE_FILE}-wal").exists():
        raise typer.BadParameter(f"{folder} is a data folder in use. Make a backup of it first.")
    with explained():
        settings = load_settings()
        with closing(Database.open(settings)) as database:
            copy = backup.restore(folder, database, open_store(settings), settings.data_dir, _track)
    _tell(copy, f"Restored the database and {copy.originals} images.")


def _track(addresses: Sequence[str]) -> Iterable[str]:
    from app.cli.output import with_progress

    return with_progress(addresses, len(addresses), description="Copying")


def _tell(copy: "Copy", done: str) -> None:
    from app.records.images.store import place_of

    print(done, file=sys.stderr)
    if copy.damaged:
        print("These were missing or altered. Take them from an older backup:", file=sys.stderr)
        print(*map(place_of, copy.damaged), sep="\n")
        raise typer.Exit(1)
