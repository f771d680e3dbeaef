"""Rule 7: what should happen next, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from app.screening.assessment import Assessment, Side
from app.screening.consensus import consensus, consistency, other_side, voting
from app.screening.findings import OTHER_ABNORMALITY, Finding, Label, Severity, Urgency
from app.screening.image import Reason
from app.screening.rulebook import Rulebook

REPEATED_FAILURES = 3
"""DLIFS suspects the optical media after this many poor images."""


class Recommendation(StrEnum):
    """In order of precedence."""

    REFER = "refer"
    RETAKE = "retake"
    REVIEW = "review"
    NO_REFERRAL = "no_referral"


_CALLS_FOR = {
    "severe_retinopathy": Recommendation.REFER,
    "finding_present": Recommendation.REFER,
    "finding_suspicious": Recommendation.REFER,
    "repeatedly_ungradable": Recommendation.REFER,
    "no_gradable_image": Recommendation.RETAKE,
    "other_abnormality": Recommendation.REVIEW,
    "mild_retinopathy": Recommendation.REVIEW,
    "too_close_to_clear": Recommendation.REVIEW,
    "findings_disagree": Recommendation.REVIEW,
    "sides_disagree": Recommendation.REVIEW,
    "side_mismatch": Recommendation.REVIEW,
    "mostly_ungradable": Recommendation.REVIEW,
    "not_validated": Recommendation.REVIEW,
}


@dataclass(frozen=True)
class Verdict:
    consensus: dict[str, Finding] | None
    consistency: dict[str, bool] | None
    recommendation: Recommendation
    reasons: tuple[Reason, ...]
    urgency: Urgency | None = None


def judge(
    images: Sequence[Assessment],
    declared: Side | None,
    rulebook: Rulebook,
    site: str,
    implied: Side | None = None,
) -> Verdict:
    """A side that is only `implied`, by the eye's id, takes no image's vote away."""
    voters = voting(images, declared)
    findings = consensus(voters, rulebook, site)
    agreement = consistency(voters, rulebook, site)
    reasons = (
        *_of_findings(findings or {}, agreement or {}, rulebook),
        *_of_any_image(voters, rulebook, site),
        *_of_closeness(voters, findings or {}, rulebook, site),
        *_of_quality(images),
        *_of_sides(images, declared, implied),
        *_of_validation(images, rulebook, site),
    )
    reasons = tuple(sorted(reasons, key=lambda reason: list(_CALLS_FOR).index(reason.code)))
    recommendation = _CALLS_FOR[reasons[0].code] if reasons else Recommendation.NO_REFERRAL
    graded = any(finding.grade for finding in (findings or {}).values())
    if not graded or recommendation is not Recommendation.REFER:
        return Verdict(findings, agreement, recommendation, reasons)
    urgency = Urgency.URGENT if reasons[0].code == "severe_retinopathy" else Urgency.ROUTINE
    return Verdict(findings, agreement, recommendation, reasons, urgency)


def _of_findings(
    findings: dict[str, Finding], agreement: dict[str, bool], rulebook: Rulebook
) -> Iterator[Reason]:
    for name, finding in findings.items():
        title = rulebook.diseases[name].title
        if finding.label is not Label.ABSENT and name != OTHER_ABNORMALITY:
            mild = finding.grade is Severity.MILD
            code = "mild_retinopathy" if mild else f"finding_{finding.label}"
            yield Reason(code, f"{title}: {finding.says}.")
        if not agreement.get(name, True):
            yield Reason("findings_disagree", f"{title}: the images disagree.")


def _of_any_image(voters: Sequence[Assessment], rulebook: Rulebook, site: str) -> Iterator[Reason]:
    """What a mean could hide: one view may show what the others miss."""
    found = [rulebook.findings(site, voter) or {} for voter in voters]
    for name, disease in rulebook.diseases.items():
        own = [findings[name] for findings in found if name in findings]
        if any(finding.grade is Severity.SEVERE for finding in own):
            yield Reason("severe_retinopathy", f"{disease.title}: an image is severe or worse.")
        if name == OTHER_ABNORMALITY and any(f.label is not Label.ABSENT for f in own):
            yield Reason(name, "An image may show an abnormality that the models cannot name.")


def _of_closeness(
    voters: Sequence[Assessment], findings: dict[str, Finding], rulebook: Rulebook, site: str
) -> Iterator[Reason]:
    cameras = {voter.camera for voter in voters}
    close = {name for c in cameras for name in rulebook.too_close_to_clear(site, c, findings)}
    for name in filter(close.__contains__, findings):
        title = rulebook.diseases[name].title
        yield Reason("too_close_to_clear", f"{title}: too close to the threshold to clear.")


def _of_quality(images: Sequence[Assessment]) -> Iterator[Reason]:
    passed = sum(image.quality.gradable for image in images)
    failed = len(images) - passed
    if passed == 0 and failed >= REPEATED_FAILURES:
        yield Reason(
            "repeatedly_ungradable",
            f"All {failed} images were ungradable. The eye's optical media may be the cause.",
        )
    if passed == 0:
        yield Reason("no_gradable_image", "No image is gradable yet, so no disease was assessed.")
    if passed == 1 and failed >= REPEATED_FAILURES:
        yield Reason("mostly_ungradable", f"One image was gradable, and {failed} were not.")


def _of_sides(
    images: Sequence[Assessment], declared: Side | None, implied: Side | None
) -> Iterator[Reason]:
    if {image.anatomy.laterality for image in images} >= set(Side):
        yield Reason("sides_disagree", "Some images show a left eye, and some a right eye.")
    if count := sum(bool(other_side(image.anatomy, declared)) for image in images):
        yield Reason(
            "side_mismatch",
            f"This eye was declared {declared}, but {count} of {len(images)} images show the "
            "other side, and do not count towards the findings. Check which eye was photographed.",
        )
    elif count := sum(bool(other_side(image.anatomy, implied)) for image in images):
        yield Reason(
            "side_mismatch",
            f"This eye's id is that of a {implied} eye, but {count} of {len(images)} images show "
            "the other side. Check which eye was photographed.",
        )


def _of_validation(images: Sequence[Assessment], rulebook: Rulebook, site: str) -> Iterator[Reason]:
    gradable = [image for image in images if image.quality.gradable]
    if not all(rulebook.is_validated(site, image.camera) for image in gradable or images):
        yield Reason(
            "not_validated",
            "The models are not validated for this site and kind of camera, "
            "so only a clinician can clear this eye.",
        )
