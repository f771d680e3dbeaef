"""Rule 8: when a site's evidence is enough to clear eyes without a clinician."""

from math import sqrt

from app.screening.validation import Tally, Validation

MIN_EYES = 30
MIN_SENSITIVITY = 0.85
MIN_SENSITIVITY_BOUND = 0.75
MIN_HEALTHY_NOT_REFERRED = 0.825
TEST_SHARE = 2 / 3
"""Of a site's graded patients. The others set its thresholds."""

_Z_95 = 1.959964


def wilson_lower_bound(tally: Tally) -> float:
    """The lower end of the two-sided 95% Wilson score interval."""
    right, eyes = tally.right, tally.eyes
    spread = _Z_95 * sqrt(right * (eyes - right) / eyes + _Z_95**2 / 4)
    return (right + _Z_95**2 / 2 - spread) / (eyes + _Z_95**2)


def shortfalls(validation: Validation) -> list[str]:
    """Each criterion that the evidence misses. None means validated."""
    missed = [] if validation.rules else ["no disease is assessed"]
    for disease in validation.rules:
        tally = validation.sensitivity.get(disease, Tally(0, 0))
        if tally.eyes < MIN_EYES:
            missed.append(f"{disease} has {tally.eyes} positive eyes of the {MIN_EYES} needed")
        elif tally.right / tally.eyes < MIN_SENSITIVITY:
            missed.append(f"sensitivity for {disease} is under {MIN_SENSITIVITY:.0%}")
        elif wilson_lower_bound(tally) < MIN_SENSITIVITY_BOUND:
            missed.append(
                f"the lower 95% bound of sensitivity for {disease} "
                f"is under {MIN_SENSITIVITY_BOUND:.0%}"
            )
    healthy = validation.healthy_not_referred
    if healthy.eyes < MIN_EYES:
        missed.append(f"there are {healthy.eyes} healthy eyes of the {MIN_EYES} needed")
    elif healthy.right / healthy.eyes < MIN_HEALTHY_NOT_REFERRED:
        missed.append(f"under {MIN_HEALTHY_NOT_REFERRED:.1%} of healthy eyes were not referred")
    return missed
