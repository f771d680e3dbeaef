"""Rule 2: which eye an image belongs to."""

import unicodedata
from dataclasses import dataclass, fields
from datetime import date

from app.screening.assessment import Side
from app.screening.refusal import Refusal

MAX_ID_LENGTH = 200

_SIDES = dict.fromkeys(("l", "left", "os"), Side.LEFT) | dict.fromkeys(
    ("r", "right", "od"), Side.RIGHT
)


@dataclass(frozen=True)
class Identity:
    """What a sender says of an eye, or what is on record. None is unknown."""

    eye_id: str | None = None
    patient_id: str | None = None
    laterality: Side | None = None
    issuer: str | None = None
    birth_date: date | None = None

    def resolve(self) -> str:
        """The eye's id: the one given, or else one made of patient and side."""
        if self.eye_id:
            return self.eye_id
        if self.patient_id and self.laterality:
            return f"{self.patient_id}-{self.laterality[0].upper()}"
        raise Refusal(
            "missing_eye", "Say which eye this is: give eye_id, or patient_id with laterality."
        )

    def merge(self, other: "Identity", source: str = "this eye already") -> "Identity":
        """Everything that either knows, provided that they agree."""
        merged = {}
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(other, field.name)
            if None not in (ours, theirs) and ours != theirs:
                # The value on record is left out: the sender may not be allowed to read it.
                raise Refusal(
                    "identity_conflict",
                    f"The {field.name} contradicts the one that {source} has. "
                    "Check the patient and the side, then send the image again.",
                )
            merged[field.name] = theirs if ours is None else ours
        return Identity(**merged)


def parse_id(name: str, text: str) -> str | None:
    """An id as typed, less the blanks around it, with one spelling for each accent."""
    value = unicodedata.normalize("NFC", text).strip()
    if len(value) > MAX_ID_LENGTH:
        raise Refusal("invalid_id", f"{name} is longer than {MAX_ID_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in value):
        raise Refusal("invalid_id", f"{name} holds a control character, such as a line break.")
    if value in (".", ".."):
        raise Refusal("invalid_id", f"{name} cannot be only dots: no URL can address that.")
    return value or None


def parse_side(text: str) -> Side | None:
    word = text.strip().casefold().replace(".", "")
    if word and word not in _SIDES:
        raise Refusal(
            "invalid_laterality",
            f"laterality {text!r} names no single eye. Use L, left or OS; or R, right or OD.",
        )
    return _SIDES.get(word)
