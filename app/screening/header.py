"""What a DICOM header says of the eye and the time."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from app.screening.assessment import Side
from app.screening.dates import Moment, day_of, parse_moment
from app.screening.dating import is_placeholder
from app.screening.identity import Identity, Patient, parse_id, parse_side
from app.screening.refusal import Refusal

STUDY_KEYWORDS = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    *("AccessionNumber", "ReferringPhysicianName"),
)
"""What every instance of a study must repeat."""
_BYTES = ".bytes"
_UNKNOWN = re.compile(r"[\W0]*$|0000|9999|29991231|(0001|1[6-8]\d\d)\W?(01\W?01|12\W?3[01])")
"""Zeros, nines, and the far ends of calendars: placeholders that are no day of our time."""
_NO_BIRTH_DATE = date(1900, 1, 1)
_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?")
_EVENTS = ("Acquisition", "Content", "Series", "Study")
"""The nearest to the exposure first."""
KEYWORDS = (
    *STUDY_KEYWORDS,
    *("SOPClassUID", "SOPInstanceUID", "ImageType", "ImageLaterality", "Laterality"),
    *("Manufacturer", "SpecificCharacterSet", "OperatorsName"),
    *("AcquisitionDateTime", "TimezoneOffsetFromUTC"),
    *(event + part for event in _EVENTS for part in ("Date", "Time")),
)


@dataclass(frozen=True)
class Header:
    text: Mapping[str, str]
    """By DICOM keyword."""

    @classmethod
    def of(cls, text: Mapping[str, str], written: Mapping[str, bytes]) -> "Header":
        """Keeps the bytes that are not plain text: decoding and encoding may not give them back."""
        kept = {
            keyword + _BYTES: value.decode("latin-1")
            for keyword, value in written.items()
            if value.rstrip(b"\0 ") != text.get(keyword, "").encode("ascii", "ignore")
        }
        return cls({**text, **kept})

    def written(self, keyword: str) -> bytes | None:
        """The element's bytes in the file, in its SpecificCharacterSet, if they are on record."""
        if keyword + _BYTES in self.text:
            return self[keyword + _BYTES].encode("latin-1")
        return self[keyword].encode() if self[keyword].isascii() else None

    def __getitem__(self, keyword: str) -> str:
        return self.text.get(keyword, "")

    def identify(self, stated: Identity) -> Identity:
        """The eye that the header names, with what the sender adds. They must agree."""
        # Whatever cannot be decoded becomes this one character, which would make two ids one.
        if "\ufffd" in self["PatientID"] + self["IssuerOfPatientID"]:
            raise Refusal(
                "invalid_id",
                "The PatientID or its issuer is not in the character set that the DICOM header "
                "names. Correct SpecificCharacterSet on the camera, and export the image again.",
            )
        own = Identity(
            patient_id=parse_id("PatientID", self["PatientID"]),
            laterality=self.side(),
            issuer=parse_id("IssuerOfPatientID", self["IssuerOfPatientID"]),
            birth_date=self.birth_date,
        )
        if not own.patient_id:
            raise Refusal(
                "missing_patient",
                "The DICOM header has no PatientID. Enter the patient on the camera, and export "
                "the image again.",
            )
        identity = own.merge(stated, source="the DICOM header")
        if not identity.eye_id and not identity.laterality:
            raise Refusal(
                "missing_eye",
                "The DICOM header does not say which eye this is: ImageLaterality and Laterality "
                "are both empty.",
            )
        fellow = "-R" if own.laterality is Side.LEFT else "-L"
        if own.laterality and identity.resolve().endswith(fellow):
            raise Refusal(
                "identity_conflict",
                f"The eye_id ends in {fellow}, but the DICOM header says {own.laterality} eye.",
            )
        return identity

    @property
    def patient(self) -> Patient | None:
        named, issuer = (parse_id(each, self[each]) for each in ("PatientID", "IssuerOfPatientID"))
        return Patient(named, issuer, self.birth_date) if named else None

    @property
    def patient_name(self) -> str | None:
        return _person(self["PatientName"])

    @property
    def operator(self) -> str | None:
        """The first, if there are several."""
        return _person(self["OperatorsName"].split("\\")[0])

    def side(self) -> Side | None:
        words = (self["ImageLaterality"].upper(), self["Laterality"].upper())
        # U is "unpaired", which some cameras write for "not entered".
        sides = {parse_side(word) for word in words if word not in ("", "U", "B")}
        if "B" in words or len(sides) > 1:
            raise Refusal(
                "both_eyes", "The DICOM header names both eyes. Send each eye as its own image."
            )
        return sides.pop() if sides else None

    def taken_at(self) -> Moment | None:
        """Rule 3. A bad value is passed over, and counts only if no good one stands beside it."""
        refusals = []
        for stamp in self._stamps():
            try:
                moment = parse_moment("The DICOM header's date", stamp)
                if moment and not is_placeholder(moment):
                    return moment
            except Refusal as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        return None

    def _stamps(self) -> Iterator[str]:
        """For each event, its time as exactly as it is given, then less so."""
        offset = _OFFSET.fullmatch(self["TimezoneOffsetFromUTC"])
        zone = "{}{:0>2}{}".format(*offset.groups("00")) if offset else ""
        pairs = [(self["AcquisitionDateTime"], "")]
        pairs += [(self[f"{event}Date"], self[f"{event}Time"]) for event in _EVENTS]
        for day, time in pairs:
            # ACR-NEMA wrote 2026.03.25 and 09:30:00, and some devices still do.
            day = re.sub(r"^(\d{4})\.(\d\d)\.", r"\1\2", day)
            # A year or a month alone names no visit.
            if len(day) < 8 or _UNKNOWN.match(day):
                continue
            if not day[:8].isdigit():
                yield day
                continue
            stamp = (day + time).replace(":", "")
            # Midnight on the dot stands for an unknown time, which no offset may move.
            if re.match(r"\d{8}[\d.]*[1-9]", stamp):
                yield from (stamp + zone, stamp)
            yield stamp[:8]

    @property
    def birth_date(self) -> date | None:
        # Placeholders such as 00000000 are common, and contradict nothing.
        with suppress(Refusal):
            if born := parse_moment("PatientBirthDate", self["PatientBirthDate"]):
                return None if day_of(born) == _NO_BIRTH_DATE else day_of(born)
        return None


def _person(written: str) -> str | None:
    """`Doe^Jane^M` is `Doe, Jane M`. Its forms in other scripts follow."""
    forms = (form.split("^") for form in written.split("="))
    names = (", ".join(filter(None, (f[0], " ".join(filter(None, f[1:3]))))) for f in forms)
    shown = " / ".join(filter(None, map(str.strip, names)))
    return "".join(filter(str.isprintable, shown))[:255] or None
