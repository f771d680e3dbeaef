"""The codes and identifiers that FHIR and HL7 v2 share."""

import datetime
import hashlib
import json
from dataclasses import dataclass

from app.screening.findings import Label, Severity
from app.screening.identity import Patient
from app.screening.review import Review

DISEASES = {
    "diabetic_retinopathy": "4855003",
    "macular_edema": "37231002",
    "glaucoma": "23986001",
}
"""In SNOMED CT."""
GRADES: dict[Severity | None, str] = {
    Severity.MILD: "312903003",
    Severity.MODERATE: "312904009",
    Severity.SEVERE: "312905005",
    Severity.PROLIFERATIVE: "59276001",
}
"""From the value set Level of Severity of Retinopathy Findings, 2.16.840.1.113883.3.526.3.1283."""
INTERPRETATIONS = {Label.ABSENT: "NEG", Label.SUSPICIOUS: "E", Label.PRESENT: "POS"}
_FILLER_NUMBER_LENGTH = 20
"""OBR-3 and MSH-10 hold no more."""


@dataclass(frozen=True)
class Envelope:
    """What a message to a record system says of itself."""

    site: str
    result_id: str
    number: int
    """Counts the messages about this result, from 1."""
    accessions: tuple[str, ...]
    made_at: datetime.datetime
    zone: datetime.tzinfo | None
    """The site's, for the times in its text."""


def result_id(site: str, patient: Patient, day: datetime.date) -> str:
    """The same after a backup is restored, so that the result is not filed twice."""
    return short_hash(site, patient.id, patient.issuer, patient.birth_date, day)


def short_hash(*parts: object) -> str:
    text = json.dumps(parts, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_FILLER_NUMBER_LENGTH]


def exact_grade(review: Review, disease: str) -> Severity | None:
    """A suspicion, or a range of grades, gets no grade's code."""
    exact = review.findings.get(disease) is Label.PRESENT and disease not in review.at_most
    return review.grades.get(disease) if exact else None
