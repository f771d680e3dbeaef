"""What the words in a label table mean."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from app.exchange.sheets import column_name
from app.screening.findings import Label
from app.screening.refusal import Refusal

T = TypeVar("T")


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


ALIASES = {
    **dict.fromkeys(("image_path", "img_path", "file", "filename", "file_name"), "image"),
    "patient_id": "patient",
    "eye_id": "eye",
    "side": "laterality",
    **dict.fromkeys(("captured_at", "visit_date"), "date"),
    "macular_oedema": "macular_edema",
}
_UNKNOWN = dict.fromkeys(("", "unclear", "unknown", "-100"))
LABELS = (
    _UNKNOWN | {label.value: label for label in Label} | {"0": Label.ABSENT, "1": Label.PRESENT}
)
POOR = _UNKNOWN | {"good": False, "poor": True}
BLIND = dict.fromkeys(("yes", "true", "1"), True) | dict.fromkeys(("no", "false", "0", ""), False)
SPLITS = {
    "": None,
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("validation", "val", "valid", "calibration"), Split.VALIDATION),
    **dict.fromkeys(("test", "testing"), Split.TEST),
}


@dataclass(frozen=True)
class Coding:
    """A user's own names for columns and values."""

    columns: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column."""

    @classmethod
    def parse(cls, columns: Iterable[str], values: Iterable[str]) -> "Coding":
        """From `THEIRS=OURS` and `COLUMN:THEIRS=OURS,THEIRS=OURS`."""
        coding = cls({column_name(old): column_name(new) for old, new in map(_pair, columns)})
        for mapping in values:
            heading, colon, pairs = mapping.partition(":")
            if not colon:
                raise Refusal("invalid_mapping", f"Write {mapping!r} as COLUMN:VALUE=MEANING.")
            name = column_name(heading)
            meanings = coding.values.setdefault((ALIASES | coding.columns).get(name, name), {})
            meanings |= {_word(old): _word(new) for old, new in map(_pair, pairs.split(","))}
        return coding

    @property
    def aliases(self) -> dict[str, str]:
        # A column that the user names takes the place of any that we would have guessed.
        taken = {new: f"other_{new}" for new in self.columns.values()}
        return {old: new for old, new in ALIASES.items() if new not in taken} | taken | self.columns

    def read(self, column: str, text: str, meanings: Mapping[str, T]) -> T:
        word, own = _word(text), self.values.get(column, {})
        # In a user's own scale, 1 need not mean `present`.
        if word in own or not (own and word.isdigit()):
            word = own.get(word, word)
            if word in meanings:
                return meanings[word]
        words = ", ".join(dict.fromkeys(w for w in meanings if w.isalpha()))
        raise Refusal(
            "unknown_label",
            f"{column} is {text!r}, which needs a mapping. Write one of {words}; "
            f"or give each value its meaning with --map {column}:VALUE=MEANING,...",
        )


def _pair(text: str) -> tuple[str, str]:
    old, equals, new = text.rpartition("=")
    if not equals:
        raise Refusal("invalid_mapping", f"Write {text!r} as THEIRS=OURS.")
    return old, new


def _word(text: str) -> str:
    """Spreadsheets write 1 as 1.0 or 1,00, and a minus sign in three ways."""
    word = re.sub("^[−–]", "-", text.strip().casefold())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", word)
