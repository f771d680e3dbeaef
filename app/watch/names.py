"""Patient, side and time from a file's name."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

from app.screening.dates import Moment, day_of, parse_moment
from app.screening.refusal import Refusal

OPTOS = "{patient}-{date}@{time}-{side}*"

_FIELDS = {
    "patient": "[^/]+{lazy}",
    "eye": "[^/]+{lazy}",
    "side": r"(?<![a-z])(?:left|right|os|od|l|r)(?![a-z])",
    "date": r"\d{{8}}|\d{{1,4}}[-.]\d\d?[-.]\d{{1,4}}",
    "time": r"\d\d(?:[-.:]?\d\d){{1,2}}",
}
_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{2,4}$", re.IGNORECASE)
_COPY = "copy|copie|copia|cópia|kopie|kopia|kopi|kopio|копия|副本|复件|複製|コピー|복사본"
_COPIED = re.compile(
    rf"^(?:{_COPY})(?: ?\(\d+\))? |(?: |[-_]|の)(?:{_COPY})(?: ?\(?\d+\)?)?$"
    rf"|^(?:{_COPY})_(?:of|de|di|von|van)_| ?\((?:\d+|[^()]*(?:{_COPY})[^()]*)\)$",
    re.IGNORECASE,
)
"""What file managers, browsers and sync tools put around a name."""


@dataclass(frozen=True)
class Named:
    eye_id: str | None
    patient_id: str | None
    laterality: str | None
    date: str | None
    time: str | None

    def moment(self) -> Moment | None:
        day = parse_moment("The date in the name", self.date or "")
        if not day or not self.time:
            return day
        time = re.sub(r"\D", "", self.time)
        with suppress(Refusal):
            return parse_moment("The time in the name", f"{day_of(day):%Y%m%d}{time}")
        return day


class NamePattern:
    """Fields in braces, and `*` for anything. With slashes, it covers the folders' names too."""

    def __init__(self, pattern: str) -> None:
        fields = re.findall(r"\{(.*?)\}", pattern)
        named_once = len(set(fields)) == len(fields) and set(fields) <= _FIELDS.keys()
        if not named_once or not ("eye" in fields or {"patient", "side"} <= set(fields)):
            raise Refusal(
                "invalid_pattern",
                "A pattern needs {patient} with {side}, or {eye}, and may have {date}, {time} "
                f"and *. Each field stands once, as in {OPTOS}",
            )
        self.text, self._depth = pattern, pattern.count("/") + 1
        self._readings = [_compile(pattern, lazy) for lazy in ("", "?")]

    def read(self, path: PurePath) -> Named:
        name = "/".join(path.parts[-self._depth :])
        for text in (_SUFFIX.sub("", name), name):
            longest, shortest = (reading.fullmatch(text) for reading in self._readings)
            if not longest or not shortest:
                continue
            if longest.groupdict() != shortest.groupdict():
                raise Refusal(
                    "ambiguous_name", f"The name fits the pattern {self.text} in more than one way."
                )
            named = Named(*map(longest.groupdict().get, ("eye", "patient", "side", "date", "time")))
            for found in filter(None, (named.eye_id, named.patient_id)):
                if _COPIED.search(found):
                    raise Refusal(
                        "ambiguous_name",
                        f"The name gives the id {found!r}, which looks like that of a copied file. "
                        "Rename the file, or delete the copy.",
                    )
            return named
        raise Refusal(
            "missing_eye",
            f"The name does not fit the pattern {self.text}, so the patient and side are unknown. "
            "Rename the file, or give another --pattern.",
        )


def _compile(pattern: str, lazy: str) -> re.Pattern[str]:
    def translate(piece: str) -> str:
        if (field := piece[1:-1]) in _FIELDS and piece.startswith("{"):
            return f"(?P<{field}>{_FIELDS[field].format(lazy=lazy)})"
        return f"[^/]*{lazy}" if piece == "*" else re.escape(piece)

    return re.compile("".join(map(translate, re.split(r"(\{.*?\}|\*)", pattern))), re.IGNORECASE)
