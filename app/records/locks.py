"""Locks by name, which replicas share."""

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session


def lock(session: Session, name: str) -> None:
    """Wait for the name, and hold it to the transaction's end."""
    if has_rival_writers(session):
        session.execute(select(func.pg_advisory_xact_lock(lock_id(name))))


def has_rival_writers(session: Session) -> bool:
    """SQLite has one writer at a time."""
    return session.connection().dialect.name == "postgresql"


def lock_id(name: str) -> ColumnElement[int]:
    return func.hashtextextended(name, 0)
