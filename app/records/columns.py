"""Column types that behave alike on SQLite and PostgreSQL."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import BigInteger, DateTime, Dialect, Enum, Integer, String, Text, TypeDecorator

# SQLite numbers rows by itself only in a column of type INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")
# In a language's own order, the ids that start alike do not lie together in an index.
Searchable = String(255).with_variant(String(255, collation="C"), "postgresql")


class UtcTime(TypeDecorator[datetime]):
    """SQLite drops a time's zone, so times go in and come out as UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Frozen(TypeDecorator[Any]):
    """A frozen value as JSON text, which keeps every digit and the order of keys."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind | None, config=config)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(value)


def words(kind: type[StrEnum]) -> Enum:
    """An enum stored as its values, in plain text, so that a new member needs no migration."""
    return Enum(kind, native_enum=False, length=32, values_callable=lambda _: [*map(str, kind)])
