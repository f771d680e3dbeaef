"""What is reported of one image."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum

from app.screening.assessment import Anatomy, Assessment, Camera, Quality
from app.screening.findings import Finding, Severity, Urgency
from app.screening.refusal import Refusal
from app.screening.rulebook import Rulebook


class Status(StrEnum):
    SCREENED = "screened"
    UNGRADABLE = "ungradable"
    REJECTED = "rejected"


@dataclass(frozen=True)
class Reason:
    """A stable `code` for programs, and a `message` for people."""

    code: str
    message: str


@dataclass(frozen=True)
class ImageResult:
    """What one bundle made of one file."""

    image_id: str | None
    """None for a file that was not kept."""
    file: str
    outcome: Assessment | Refusal


@dataclass(frozen=True)
class ImageReport:
    image_id: str | None
    file: str
    model: str
    status: Status
    camera: Camera | None = None
    quality: Quality | None = None
    anatomy: Anatomy | None = None
    findings: dict[str, Finding] | None = None
    error: Reason | None = None
    duplicate: bool = False
    """The picture had been sent before, and counts once."""
    urgency: Urgency | None = None
    """`urgent` if it is graded severe. Only a visit can be `routine`."""


def image_id_of(site: str, fingerprint: str) -> str:
    """Rule 4: within a site, one picture has one id."""
    return hashlib.sha256(f"{site}\n{fingerprint}".encode()).hexdigest()[:32]


def report_image(result: ImageResult, rulebook: Rulebook, site: str) -> ImageReport:
    outcome, heading = result.outcome, (result.image_id, result.file, rulebook.bundle_id)
    if isinstance(outcome, Refusal):
        return ImageReport(*heading, Status.REJECTED, error=Reason(outcome.code, outcome.message))
    findings = rulebook.findings(site, outcome)
    severe = any(finding.grade is Severity.SEVERE for finding in (findings or {}).values())
    return ImageReport(
        *heading,
        Status.SCREENED if outcome.quality.gradable else Status.UNGRADABLE,
        outcome.camera,
        outcome.quality,
        outcome.anatomy,
        findings,
        urgency=Urgency.URGENT if severe else None,
    )
