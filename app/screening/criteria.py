"""Rule 8: when a site's evidence is enough to clear eyes without a clinician."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import sqrt

from app.screening.findings import OTHER_ABNORMALITY
from app.screening.validation import Tally, Validation

MIN_EYES = 30
MIN_SENSITIVITY = 0.85
MIN_SENSITIVITY_BOUND = 0.75
MIN_HEALTHY_NOT_REFERRED = 0.825
"""Only for evidence with no threshold for clearing, which keeps the verdict that it was given."""
TEST_SHARE = 2 / 3
"""Of a site's graded patients. The others set its thresholds."""

_Z_95 = 1.959964


@dataclass(frozen=True)
class Criterion:
    disease: str | None
    asks: str
    found: str
    met: bool
    shortfall: str
    """What to say if it is not met."""
    tested: bool = True

    @property
    def result(self) -> str:
        return "not tested" if not self.tested else "met" if self.met else "MISSED"


def named(diseases: Iterable[str]) -> list[str]:
    """Those that need positive eyes, and that a site may switch off."""
    return [name for name in diseases if name != OTHER_ABNORMALITY]


def wilson_lower_bound(tally: Tally) -> float:
    """The lower end of the two-sided 95% Wilson score interval."""
    right, eyes = tally.right, tally.eyes
    spread = _Z_95 * sqrt(right * (eyes - right) / eyes + _Z_95**2 / 4)
    return (right + _Z_95**2 / 2 - spread) / (eyes + _Z_95**2)


def criteria(validation: Validation) -> Iterator[Criterion]:
    clearing = validation.clearing
    for disease in named(validation.rules) if clearing else validation.rules:
        yield from _of_disease(disease, validation.sensitivity.get(disease, Tally(0, 0)))
    yield _of_severe(clearing.severe_held) if clearing else _of_healthy(validation)


def shortfalls(validation: Validation) -> list[str]:
    """The first criterion that each disease misses, and any other. None means validated."""
    first: dict[str | None, str] = {}
    for criterion in criteria(validation):
        if not criterion.met:
            first.setdefault(criterion.disease, criterion.shortfall)
    return [*([] if named(validation.rules) else ["no disease is assessed"]), *first.values()]


def _of_disease(disease: str, tally: Tally) -> Iterator[Criterion]:
    share, bound = (tally.right / tally.eyes, wilson_lower_bound(tally)) if tally.eyes else (0, 0)
    yield Criterion(
        disease,
        f"At least {MIN_EYES} eyes that have it are tested",
        f"{tally.eyes} eyes",
        tally.eyes >= MIN_EYES,
        f"{disease} has {tally.eyes} positive eyes of the {MIN_EYES} needed",
    )
    yield Criterion(
        disease,
        f"At least {MIN_SENSITIVITY:.0%} of them are sent to a clinician for it",
        f"{tally.right} of {tally.eyes}, {_rounded_down(share)}",
        share >= MIN_SENSITIVITY,
        f"sensitivity for {disease} is under {MIN_SENSITIVITY:.0%}",
    )
    yield Criterion(
        disease,
        f"Allowing for chance, that share is at least {MIN_SENSITIVITY_BOUND:.0%}",
        f"{_rounded_down(bound)} (lower 95% bound)",
        bound >= MIN_SENSITIVITY_BOUND,
        f"the lower 95% bound of sensitivity for {disease} is under {MIN_SENSITIVITY_BOUND:.0%}",
    )


def _of_severe(held: Tally) -> Criterion:
    cleared = held.eyes - held.right
    return Criterion(
        None,
        "No eye that was graded severe or worse is cleared",
        f"{cleared} of {held.eyes} cleared" if held.eyes else "No such eye was tested",
        not cleared,
        f"{cleared} of {held.eyes} eyes with severe or worse retinopathy would be cleared",
        tested=bool(held.eyes),
    )


def _of_healthy(validation: Validation) -> Criterion:
    spared, eyes = validation.healthy_not_referred.right, validation.healthy_not_referred.eyes
    return Criterion(
        None,
        f"Of at least {MIN_EYES} healthy eyes, {MIN_HEALTHY_NOT_REFERRED:.1%} are not referred",
        f"{spared} of {eyes}",
        eyes >= MIN_EYES and spared / eyes >= MIN_HEALTHY_NOT_REFERRED,
        f"there are {eyes} healthy eyes of the {MIN_EYES} needed"
        if eyes < MIN_EYES
        else f"under {MIN_HEALTHY_NOT_REFERRED:.1%} of healthy eyes were not referred",
    )


def _rounded_down(share: float) -> str:
    """A share that misses a criterion must not read as meeting it."""
    return f"{int(share * 1000 + 1e-6) / 10:.1f}%"
