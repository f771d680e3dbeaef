"""Failures that the operator can fix, told in a line instead of a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from app.settings import Settings

_EXTRAS = {"psycopg": "postgres", "boto3": "s3", "ray": "ray"}


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        raise typer.Exit(1) from None


def load_settings() -> "Settings":
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from app.screening.refusal import Refusal
    from app.settings import Settings

    try:
        return Settings()
    except SettingsError as error:
        name = str(error).split('"')[1].upper()
        raise Refusal("invalid_setting", f"RETINA_{name} is not JSON: {error.__cause__}") from None
    except ValidationError as error:
        causes = (
            " ".join([f"RETINA_{str(name).upper()}", *map(str, within)]) + f": {cause['msg']}"
            for cause in error.errors()
            for name, *within in [cause["loc"]]
        )
        raise Refusal("invalid_setting", "; ".join(causes)) from None


def explain(error: Exception) -> str | None:
    from sqlalchemy.exc import ArgumentError, DBAPIError

    from app.inference.bundle import BundleError
    from app.records.columns import SchemaError
    from app.screening.refusal import Refusal

    if isinstance(error, DBAPIError | ArgumentError):
        return f"The database cannot be used: {getattr(error, 'orig', error)}"
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
        return f"This needs the {extra} extra. In the checkout, run: pip install '.[{extra}]'"
    if isinstance(error, BrokenPipeError):
        return None
    if isinstance(error, Refusal | BundleError | SchemaError | OSError):
        return str(error)
    return None
