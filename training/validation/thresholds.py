"""A site's thresholds, from its calibration eyes alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.screening.criteria import MIN_HEALTHY_NOT_REFERRED, MIN_SENSITIVITY
from app.screening.findings import DecisionRule

MIN_CALIBRATION_EYES = 5
"""With fewer positive or healthy eyes, the bundle's own threshold stands."""
_AIMS = (1, 0.98, 0.96, 0.94, 0.92, 0.9)
"""Sensitivities to try. All lie above the rule's, which the test's lower bound must also clear."""


@dataclass(frozen=True)
class Probabilities:
    """One disease's consensus probabilities. `healthy` lists the same eyes for every disease."""

    positive: Sequence[float]
    healthy: Sequence[float]

    @property
    def suffice(self) -> bool:
        return min(len(self.positive), len(self.healthy)) >= MIN_CALIBRATION_EYES


def choose_rules(
    defaults: Mapping[str, DecisionRule], found: Mapping[str, Probabilities]
) -> dict[str, DecisionRule]:
    """Aim every disease at the one sensitivity that leaves most room on both sides of rule 8."""

    def rules_at(aim: float) -> dict[str, DecisionRule]:
        return {
            name: _rule(rule, found[name], aim) if found[name].suffice else rule
            for name, rule in defaults.items()
        }

    def room(aim: float) -> float:
        referred = [np.array(found[n].healthy) >= r.threshold for n, r in rules_at(aim).items()]
        spared = 1 - float(np.any(referred, axis=0).mean())
        return min(_room(aim, MIN_SENSITIVITY), _room(spared, MIN_HEALTHY_NOT_REFERRED))

    if not any(each.suffice for each in found.values()):
        return dict(defaults)
    return rules_at(max(_AIMS, key=room))


def _room(share: float, floor: float) -> float:
    return (share - floor) / (1 - floor)


def _rule(default: DecisionRule, found: Probabilities, aim: float) -> DecisionRule:
    """Halfway from the last positive eye that must be caught to the healthy eye below it."""
    last = sorted(found.positive)[int(len(found.positive) * (1 - aim) + 1e-9)]
    threshold = (last + max((p for p in found.healthy if p < last), default=0)) / 2
    band_top = default.present_threshold
    return DecisionRule(threshold, None if band_top is None else max(threshold, band_top))
