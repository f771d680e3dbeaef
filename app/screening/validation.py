"""The evidence that a bundle works at one site, on one kind of camera."""

from dataclasses import dataclass
from datetime import date

from app.screening.assessment import Camera
from app.screening.findings import DecisionRule, Finding, Severity


@dataclass(frozen=True)
class Tally:
    """How many of a number of eyes came out right."""

    right: int
    eyes: int


@dataclass(frozen=True)
class Clearing:
    """Which eyes a site clears without a clinician, and what that did to its test eyes."""

    thresholds: dict[str, float]
    """By disease: an eye is cleared only if its `referable_probability` is under this."""
    cleared: Tally = Tally(0, 0)
    """Of all test eyes."""
    severe_held: Tally = Tally(0, 0)
    """Of the eyes that were graded severe or worse, those not cleared."""
    from_moderate: bool = False
    """Whether grades were known, so that retinopathy's positives were those from moderate."""


@dataclass(frozen=True)
class Validation:
    site: str
    camera: Camera | None
    """None for a bundle that cannot tell cameras apart."""
    weights: str
    """The `weights_id` of the networks and preprocessing that were tested."""
    tested_on: date
    rules: dict[str, DecisionRule]
    """The site's thresholds. A disease that is left out is not assessed at the site."""
    sensitivity: dict[str, Tally]
    """Of each named disease's positive eyes, those that its own thresholds keep from clearing."""
    healthy_not_referred: Tally
    eyes_turned_back: int = 0
    """Test eyes with no image to judge by. No tally counts them as right."""
    clearing: Clearing | None = None
    """None in evidence that has one threshold for both referring and clearing."""


def referable_probability(finding: Finding) -> float:
    """Of moderate or worse where the bundle grades the disease, and else of any."""
    return finding.at_least[Severity.MODERATE] if finding.at_least else finding.probability
