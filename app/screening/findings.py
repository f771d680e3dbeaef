"""Diseases, and how class probabilities become a finding."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

Scores: TypeAlias = tuple[float, ...]
"""One disease's class probabilities: (absent, present) or (absent, suspicious, present)."""


class Label(StrEnum):
    ABSENT = "absent"
    SUSPICIOUS = "suspicious"
    PRESENT = "present"


@dataclass(frozen=True)
class Finding:
    label: Label
    probability: float
    """Of anything but `absent`."""


@dataclass(frozen=True)
class DecisionRule:
    """Thresholds on the probability of anything but `absent`."""

    threshold: float
    present_threshold: float | None = None
    """Where set, the band from `threshold` up to here is `suspicious`."""

    def decide(self, scores: Scores) -> Finding:
        probability = 1 - scores[0]
        # Written so that a NaN can never come out as `absent`.
        if probability < self.threshold:
            return Finding(Label.ABSENT, probability)
        if self.present_threshold is not None:
            suspicious = probability < self.present_threshold
        else:
            suspicious = len(scores) == len(Label) and scores[1] > scores[2]
        return Finding(Label.SUSPICIOUS if suspicious else Label.PRESENT, probability)


@dataclass(frozen=True)
class Disease:
    """What a report says of a disease, and how its finding is decided."""

    title: str
    looked_at: str
    """The part of the retina that the detector sees."""
    positive_means: str
    rule: DecisionRule
