"""Progress and notes on standard error, which leaves standard output to results."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def is_main_process() -> bool:
    """False in all but one process of a distributed run."""
    return os.environ.get("RANK", "0") == "0"


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, description, total, console=console, disable=not is_main_process())


def note(message: str) -> None:
    if is_main_process():
        print(message, file=sys.stderr)
