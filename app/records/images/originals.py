"""Originals that no image is on record for."""

from collections.abc import Iterable
from itertools import groupby

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.records.database import Database
from app.records.images.store import ImageStore
from app.records.locks import lock
from app.records.tables import ImageRow


def discard_unused(session: Session, store: ImageStore, addresses: Iterable[str]) -> None:
    """An upload in hand whose file goes this way stores it again."""
    for sha256 in sorted(addresses):
        lock(session, sha256)
        # Another site may hold the very same file.
        if not session.scalar(select(exists().where(ImageRow.sha256 == sha256))):
            store.delete(sha256)


def discard_strays(database: Database, store: ImageStore) -> None:
    """A crash between a file and its row leaves a file of which nothing says whose it is."""
    store.sweep()
    for start, addresses in groupby(store.addresses(), key=lambda address: address[:2]):
        strays = set(addresses)
        among = ImageRow.sha256.between(start.ljust(64, "0"), start.ljust(64, "f"))
        with database.reading() as session:
            strays -= set(session.scalars(select(ImageRow.sha256).where(among)))
        if strays:
            with database.writing() as session:
                discard_unused(session, store, strays)
