"""The evidence that a bundle works at one site, on one kind of camera."""

from dataclasses import dataclass
from datetime import date

from app.screening.assessment import Camera
from app.screening.findings import DecisionRule


@dataclass(frozen=True)
class Tally:
    """How many of a number of eyes came out right."""

    right: int
    eyes: int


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
    healthy_not_referred: Tally
    eyes_turned_back: int = 0
    """Test eyes with no image to judge by. No tally counts them as right."""
