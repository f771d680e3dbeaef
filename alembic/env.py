"""Runs migrations on the service's connection or, from the `alembic` command, on its database."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import Connection, TypeDecorator

from app.records.database import Database
from app.records.schema import TABLES
from app.settings import Settings


def render_plain_type(kind: str, item: Any, _context: object) -> str | Literal[False]:
    """Keeps the service's own column types out of migrations, which must outlive them."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def migrate(connection: Connection) -> None:
    context.configure(connection, target_metadata=TABLES, render_item=render_plain_type)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    with Database(Settings().database).migrating() as own:
        migrate(own)
