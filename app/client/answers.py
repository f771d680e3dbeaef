"""Reading the answers of a service that is newer than this client."""

from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

T = TypeVar("T")


class Answers(Generic[T]):
    """Drops a field that it does not know. A new value is kept, and equals no known one."""

    def __init__(self, kind: type[T]) -> None:
        self._validator = SchemaValidator(_open_ended(TypeAdapter(kind).core_schema))

    def read(self, json: bytes | str) -> T:
        answer: T = self._validator.validate_json(json)
        return answer


def _open_ended(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_open_ended, schema)]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "enum" and issubclass(schema["cls"], StrEnum):
        return core_schema.no_info_after_validator_function(
            partial(_member, schema["cls"]), core_schema.str_schema(), ref=schema.get("ref")
        )
    return {key: _open_ended(value) for key, value in schema.items()}


def _member(kind: type[StrEnum], value: str) -> StrEnum:
    with suppress(ValueError):
        return kind(value)
    # Of that type, but not added to it: the service's own parsing stays strict.
    member = str.__new__(kind, value)
    member._name_, member._value_ = value.upper(), value
    return member
