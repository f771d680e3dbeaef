"""Rule 8: a site's two thresholds for a disease, from its calibration eyes alone."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, exp, lgamma, log

from app.screening.findings import DecisionRule, Finding, Severity
from app.screening.validation import referable_probability

MIN_CALIBRATION_EYES = 5
"""With fewer positive or healthy eyes, the bundle's own threshold for referring stands."""
_SPECIFICITY = 0.95
_SENSITIVITY, _CONFIDENCE = 0.9, 0.95
"""Above the criterion's 85%, since the test eyes are a sample too."""


def referring_rule(
    default: DecisionRule, positive: Sequence[Finding], healthy: Sequence[Finding]
) -> DecisionRule:
    """It spares healthy eyes, and leaves it to the threshold for clearing to miss few."""
    if min(len(positive), len(healthy)) < MIN_CALIBRATION_EYES:
        return default
    threshold = _above([f.probability for f in healthy], [f.probability for f in positive])
    top, grades = default.present_threshold, default.grade_thresholds
    if grades is not None:
        well, ill = (list(map(referable_probability, eyes)) for eyes in (healthy, positive))
        grades = grades | {Severity.MODERATE: _above(well, ill)}
    top = None if top is None else max(threshold, top)
    return replace(default, threshold=threshold, present_threshold=top, grade_thresholds=grades)


def referring_threshold(rule: DecisionRule) -> float:
    """On `referable_probability`."""
    return (rule.grade_thresholds or {}).get(Severity.MODERATE, rule.threshold)


def clearing_threshold(
    rule: DecisionRule, positive: Sequence[Finding], severe: Sequence[Finding]
) -> float:
    """A one-sided tolerance limit (Wilks, 1941) on the positive eyes, and under every severe one.

    Under 29 eyes cannot give that limit, so they too are given a margin below the lowest.
    """
    ill = sorted(map(referable_probability, positive))
    rank = _safe_rank(len(ill))
    limits = [ill[rank - 1]] if rank else [_half_the_odds(p) for p in ill]
    limits += [_half_the_odds(referable_probability(finding)) for finding in severe]
    return min([referring_threshold(rule), *limits])


def _above(healthy: Sequence[float], positive: Sequence[float]) -> float:
    """Halfway from the last healthy eye that must be spared to the positive eye above it."""
    last = sorted(healthy)[ceil(len(healthy) * _SPECIFICITY) - 1]
    return (last + min((p for p in positive if p > last), default=last)) / 2


def _safe_rank(eyes: int) -> int:
    """The highest k whose k-th lowest score gives `_SENSITIVITY` with `_CONFIDENCE`, or 0."""
    chance = 0.0
    for rank in range(eyes):
        ways = lgamma(eyes + 1) - lgamma(rank + 1) - lgamma(eyes - rank + 1)
        chance += exp(ways + rank * log(1 - _SENSITIVITY) + (eyes - rank) * log(_SENSITIVITY))
        if chance > 1 - _CONFIDENCE:
            return rank
    return 0


def _half_the_odds(probability: float) -> float:
    return probability / (2 - probability)
