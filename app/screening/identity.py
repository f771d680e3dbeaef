"""Rule 2: which eye an image belongs to."""

import re
import unicodedata
from dataclasses import dataclass, fields
from datetime import date

from app.screening.assessment import Side
from app.screening.refusal import Refusal

MAX_ID_LENGTH = 200

_SIDES = dict.fromkeys(("l", "left", "os"), Side.LEFT) | dict.fromkeys(
    ("r", "right", "od"), Side.RIGHT
)
_ENDINGS = {"-L": Side.LEFT, "-R": Side.RIGHT}
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
"""Unicode's default ignorable code points, and its annotation marks."""
_OTHER_WIDTHS = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000\uff01-\uffee]")
"""Full-width and half-width forms, and spaces of every width."""


@dataclass(frozen=True)
class Patient:
    id: str
    issuer: str | None = None
    birth_date: date | None = None

    def is_same(self, other: "Patient | None") -> bool:
        """Two people can share an id, so nothing else that is known of both may differ."""
        return other is not None and all(map(_agree, vars(self).values(), vars(other).values()))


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
            if not _agree(ours, theirs):
                # The value on record is left out: the sender may not be allowed to read it.
                raise Refusal(
                    "identity_conflict",
                    f"The {field.name} contradicts the one that {source} has. "
                    "Check the patient and the side, then send the image again.",
                )
            merged[field.name] = theirs if ours is None else ours
        return Identity(**merged)

    @property
    def patient(self) -> Patient | None:
        """`P17-L` is P17's eye even if no one has named the patient."""
        implied = self.eye_id[:-2] if self.eye_id and self.eye_id[-2:] in _ENDINGS else None
        known = self.patient_id or implied
        return Patient(known, self.issuer, self.birth_date) if known else None

    @property
    def side(self) -> Side | None:
        """As declared, or else as the id ends."""
        return self.laterality or _ENDINGS.get((self.eye_id or "")[-2:])

    @property
    def misnamed(self) -> bool:
        """Whether the eye's id ends as the other side's would."""
        ending = folded(self.eye_id or "")[-2:]
        return (ending, self.laterality) in (("-l", Side.RIGHT), ("-r", Side.LEFT))


def _agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, str) and isinstance(theirs, str):
        return plain(ours) == plain(theirs)
    return None in (ours, theirs) or ours == theirs


def plain(text: str) -> str:
    """The one spelling of ids that read alike. Full NFKC would also make 1² into 12."""
    text = _INVISIBLE.sub("", text)
    text = _OTHER_WIDTHS.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)
    return unicodedata.normalize("NFC", text).strip()


def folded(text: str) -> str:
    """Equal for ids that collide. It is stored, so a change needs a migration."""
    return plain(text).casefold()


def implied_eyes(patient_id: str) -> list[str]:
    return [Identity(None, patient_id, side).resolve() for side in Side]


def parse_id(name: str, text: str) -> str | None:
    """An id in its plain spelling."""
    return plain(id_as_typed(name, text) or "") or None


def id_as_typed(name: str, text: str) -> str | None:
    """For finding a record, which may be stored under a spelling that is not the plain one."""
    value = unicodedata.normalize("NFC", text).strip()
    if len(value) > MAX_ID_LENGTH:
        raise Refusal("invalid_id", f"{name} is longer than {MAX_ID_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in value):
        raise Refusal("invalid_id", f"{name} holds a control character, such as a line break.")
    if plain(value) in (".", ".."):
        raise Refusal("invalid_id", f"{name} cannot be only dots: no URL can address that.")
    return value if plain(value) else None


def parse_side(text: str) -> Side | None:
    word = text.strip().casefold().replace(".", "")
    if word and word not in _SIDES:
        raise Refusal(
            "invalid_laterality",
            f"laterality {text!r} names no single eye. Use L, left or OS; or R, right or OD.",
        )
    return _SIDES.get(word)
