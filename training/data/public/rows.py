"""What the readers share."""

import csv
import zlib
from pathlib import Path
from typing import TypeAlias

from app.screening.refusal import Refusal

Row: TypeAlias = dict[str, str]
"""`image` is a path in the set's folder. `patient` and `eye` are its own, or else the image's."""


def rows_of(path: Path) -> list[Row]:
    if not path.is_file():
        raise Refusal("missing_data", f"There is no {path}. docs/training.md gives the layouts.")
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def split_by_number(patient: str) -> str:
    return {0: "test", 5: "test", 1: "validation"}.get(int(patient) % 10, "train")


def split_by_name(name: str) -> str:
    return "validation" if zlib.crc32(name.encode()) % 6 == 0 else "train"
