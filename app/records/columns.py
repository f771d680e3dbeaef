"""Column types that behave alike on SQLite and PostgreSQL."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import BigInteger, DateTime, Dialect, Enum, Integer, String, Text, TypeDecorator

# SQLite numbers rows by itself only in a column of type INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")
# In a language's own order, the ids that start alike do not lie together in an index.
Searchable = String(255).with_variant(String(255, collation="C"), "postgresql")
SearchableText = Text().with_variant(Text(collation="C"), "postgresql")
NEVER_REUSING_IDS = {"sqlite_autoincrement": True}
"""Else SQLite gives an erased row's id to the next row, which a request in hand would then load."""
_VERSION = re.compile(r'\{"\$version":(\d+),"value":')


class SchemaError(Exception):
    """The database cannot be used by this version. The message says why."""


class UtcTime(TypeDecorator[datetime]):
    """SQLite drops a time's zone, so times go in and come out as UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Frozen(TypeDecorator[Any]):
    """A frozen value as JSON text, which keeps every digit and the order of keys.

    When `kind` changes so that stored values no longer fit it, add to `upgrades` a function from
    the last version's JSON to the new one's. A value with no version is of version 1.
    """

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any, upgrades: tuple[Callable[[Any], Any], ...] = ()) -> None:
        super().__init__()
        self.kind, self.upgrades = kind, upgrades
        config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind | None, config=config)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        if value is None:
            return None
        text = self._adapter.dump_json(value).decode()
        return f'{{"$version":{len(self.upgrades) + 1},"value":{text}}}'

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        if value is None:
            return None
        marked = _VERSION.match(value)
        version, text = (int(marked[1]), value[marked.end() : -1]) if marked else (1, value)
        if version > len(self.upgrades) + 1:
            raise SchemaError("A record is from a newer version of Retina Screen. Upgrade it.")
        for upgrade in self.upgrades[version - 1 :]:
            text = json.dumps(upgrade(json.loads(text)))
        return self._adapter.validate_json(text)


def words(kind: type[StrEnum]) -> Enum:
    """An enum stored as its values, in plain text, so that a new member needs no migration."""
    return Enum(kind, native_enum=False, length=32, values_callable=lambda _: [*map(str, kind)])
