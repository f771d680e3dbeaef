"""What a DICOM header says of the eye and the time."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from app.screening.assessment import Side
from app.screening.dates import Moment, day_of, parse_moment
from app.screening.identity import Identity, parse_id, parse_side
from app.screening.refusal import Refusal

STUDY_KEYWORDS = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "StudyDescription"),
    *("AccessionNumber", "ReferringPhysicianName"),
)
"""What every instance of a study must repeat."""
_EVENTS = ("Acquisition", "Content", "Series", "Study")
"""The nearest to the exposure first."""
KEYWORDS = (
    *STUDY_KEYWORDS,
    *("SOPClassUID", "SOPInstanceUID", "ImageType", "ImageLaterality", "Laterality"),
    "Manufacturer",
    *("AcquisitionDateTime", "TimezoneOffsetFromUTC"),
    *(event + part for event in _EVENTS for part in ("Date", "Time")),
)


@dataclass(frozen=True)
class Header:
    text: Mapping[str, str]
    """By DICOM keyword."""

    def __getitem__(self, keyword: str) -> str:
        return self.text.get(keyword, "")

    def identify(self, stated: Identity) -> Identity:
        """The eye that the header names, with what the sender adds. They must agree."""
        own = Identity(
            patient_id=parse_id("PatientID", self["PatientID"]),
            laterality=self.side(),
            issuer=parse_id("IssuerOfPatientID", self["IssuerOfPatientID"]),
            birth_date=self._birth_date(),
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
        stamps = [self["AcquisitionDateTime"]]
        for event in _EVENTS:
            # ACR-NEMA wrote 2026.03.25 and 09:30:00, and some devices still do.
            if day := re.sub(r"^(\d{4})\.(\d\d)\.", r"\1\2", self[f"{event}Date"]):
                time = self[f"{event}Time"].replace(":", "")
                stamps.append(day + time if day.isdigit() else day)
        for stamp in stamps:
            # Zeros stand for unknown, and a year or a month alone names no visit.
            if len(stamp) < 8 or stamp.startswith("0000"):
                continue
            if stamp[:8].isdigit() and not stamp[8:9].isdigit():
                stamp = stamp[:8]
            elif stamp.replace(".", "").isdigit():
                stamp += self["TimezoneOffsetFromUTC"]
            return parse_moment("The DICOM header's date", stamp)
        return None

    def _birth_date(self) -> date | None:
        # Placeholders such as 00000000 are common, and contradict nothing.
        with suppress(Refusal):
            if born := parse_moment("PatientBirthDate", self["PatientBirthDate"]):
                return day_of(born)
        return None
