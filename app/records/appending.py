"""Adding a row that its transaction will not change."""

from functools import cache
from typing import cast

from sqlalchemy import Insert, Table
from sqlalchemy.orm import Session

from app.records.tables import Base


def append(session: Session, kind: type[Base], **columns: object) -> None:
    """Far cheaper than `session.add`, which keeps track of the row."""
    session.execute(_insert(kind), columns)


@cache
def _insert(kind: type[Base]) -> Insert:
    return cast(Table, kind.__table__).insert()
