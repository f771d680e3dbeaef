"""What the words in a label table mean."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeVar

from app.exchange.sheets import column_name
from app.screening.findings import Label, Severity
from app.screening.refusal import Refusal

T = TypeVar("T")


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class GradeRange(NamedTuple):
    """Other scales tell fewer grades apart than the international one."""

    at_least: Severity
    at_most: Severity


ALIASES = {
    **dict.fromkeys(("image_path", "img_path", "file", "filename", "file_name"), "image"),
    "patient_id": "patient",
    "eye_id": "eye",
    "side": "laterality",
    **dict.fromkeys(("captured_at", "visit_date"), "date"),
    "macular_oedema": "macular_edema",
    **dict.fromkeys(("retinopathy_grade", "dr_grade"), "diabetic_retinopathy_grade"),
}
UNGRADABLE = ("u", "ungradable")
_UNKNOWN = dict.fromkeys(("", "unclear", "unknown", "-100", *UNGRADABLE))
LABELS = {
    **_UNKNOWN,
    **{label.value: label for label in Label},
    **dict.fromkeys(("0", "m0"), Label.ABSENT),
    **dict.fromkeys(("1", "m1"), Label.PRESENT),
}
_GRADE_WORDS = {
    (Severity.NONE, Severity.NONE): ("none", "0", "absent", "no dr", "r0"),
    (Severity.MILD, Severity.MILD): ("mild", "1", "mild npdr", "r1"),
    (Severity.MODERATE, Severity.MODERATE): ("moderate", "2", "moderate npdr"),
    (Severity.SEVERE, Severity.SEVERE): ("severe", "3", "severe npdr"),
    (Severity.PROLIFERATIVE,) * 2: ("proliferative", "4", "pdr", "r3", "r3a", "r3s"),
    (Severity.MODERATE, Severity.SEVERE): ("r2",),
    (Severity.MILD, Severity.SEVERE): ("npdr",),
    (Severity.MILD, Severity.PROLIFERATIVE): ("present",),
}
GRADES = _UNKNOWN | {w: GradeRange(*ends) for ends, words in _GRADE_WORDS.items() for w in words}
POOR = _UNKNOWN | {"good": False, "poor": True} | dict.fromkeys(UNGRADABLE, True)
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
        named = ((column_name(old), column_name(new)) for old, new in map(_pair, columns))
        coding = cls({old: ALIASES.get(new, new) for old, new in named})
        for mapping in values:
            heading, colon, pairs = mapping.partition(":")
            if not colon:
                raise Refusal("invalid_mapping", f"Write {mapping!r} as COLUMN:VALUE=MEANING.")
            name = column_name(heading)
            meanings = coding.values.setdefault((ALIASES | coding.columns).get(name, name), {})
            meanings |= {word(old): new.strip() for old, new in map(_pair, pairs.split(","))}
        return coding

    def rename(self, heading: str) -> str:
        """A column that the user names takes the place of any that we would have guessed."""
        guess = ALIASES.get(heading, heading)
        taken = guess in self.columns.values()
        return self.columns.get(heading, f"unused_{heading}" if taken else guess)

    def translate(self, column: str, text: str) -> str:
        own = self.values.get(column)
        return own.get(word(text), text) if own else text

    def read(self, column: str, text: str, meanings: Mapping[str, T]) -> T:
        own = self.values.get(column, {})
        # In a user's own scale, 1 need not mean `present`.
        unmapped = own and word(text) not in own and word(text).isdigit()
        if not unmapped and (meant := word(self.translate(column, text))) in meanings:
            return meanings[meant]
        words = ", ".join(w for w in meanings if w.isalpha() and w not in UNGRADABLE)
        raise Refusal(
            "unknown_label",
            f"{column} is {text!r}, which needs a mapping. Write one of {words}; "
            f"or give each value its meaning with --map {column}:VALUE=MEANING,...",
        )


def word(text: str) -> str:
    """Spreadsheets write 1 as 1.0 or 1,00, and a minus sign in three ways."""
    folded = re.sub("^[−–]", "-", text.strip().casefold())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", folded)


def _pair(text: str) -> tuple[str, str]:
    old, equals, new = text.rpartition("=")
    if not equals:
        raise Refusal("invalid_mapping", f"Write {text!r} as THEIRS=OURS.")
    return old, new
