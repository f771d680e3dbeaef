"""Diseases, and how class probabilities become a finding."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import fsum
from typing import TypeAlias

Scores: TypeAlias = tuple[float, ...]
"""One disease's class probabilities.

They are (absent, present), (absent, suspicious, present), or (none, mild, moderate, severe).
"""

RETINOPATHY, EDEMA, GLAUCOMA = "diabetic_retinopathy", "macular_edema", "glaucoma"
OTHER_ABNORMALITY = "other_abnormality"
"""A disease that the models cannot name."""


class Label(StrEnum):
    ABSENT = "absent"
    SUSPICIOUS = "suspicious"
    PRESENT = "present"


class Severity(StrEnum):
    """A grade on the international scale. The models' `severe` includes proliferative."""

    NONE = "none"
    MILD = "mild"
    MODERATE = "moderate"
    SEVERE = "severe"
    PROLIFERATIVE = "proliferative"

    @cached_property
    def rank(self) -> int:
        return list(Severity).index(self)


class Urgency(StrEnum):
    ROUTINE = "routine"
    URGENT = "urgent"


MODEL_GRADES = (Severity.MILD, Severity.MODERATE, Severity.SEVERE)


@dataclass(frozen=True)
class Finding:
    label: Label
    probability: float
    """Of anything but `absent`."""
    grade: Severity | None = None
    """None unless the bundle grades this disease."""
    at_least: dict[Severity, float] | None = None
    """The probability of each grade or a worse one."""

    @property
    def grade_in_words(self) -> str | None:
        return "severe or worse" if self.grade is Severity.SEVERE else self.grade

    @property
    def says(self) -> str:
        """How sure the models are, and apart from that, how bad it is."""
        graded = self.grade not in (None, Severity.NONE)
        return f"{self.label}, graded {self.grade_in_words}" if graded else self.label


@dataclass(frozen=True)
class DecisionRule:
    """Thresholds on the probability of anything but `absent`."""

    threshold: float
    present_threshold: float | None = None
    """Where set, the band from `threshold` up to here is `suspicious`."""
    grade_thresholds: dict[Severity, float] | None = None
    """For a graded disease: on the probability of at least moderate, and of at least severe."""

    def decide(self, scores: Scores) -> Finding:
        probability = 1 - scores[0]
        grade = at_least = None
        if self.grade_thresholds is not None:
            at_least = {g: min(fsum(scores[g.rank :]), probability) for g in MODEL_GRADES}
            at_least[Severity.MILD] = probability
            bars = {**self.grade_thresholds, Severity.MILD: self.threshold}
            reached = (g for g, bar in bars.items() if not at_least[g] < bar)
            grade = max(reached, key=lambda each: each.rank, default=Severity.NONE)
        # Written so that a NaN can never come out as `absent`.
        if probability < self.threshold and grade in (None, Severity.NONE):
            return Finding(Label.ABSENT, probability, grade, at_least)
        if self.present_threshold is not None:
            suspicious = probability < self.present_threshold
        else:
            suspicious = len(scores) == len(Label) and scores[1] > scores[2]
        label = Label.SUSPICIOUS if suspicious else Label.PRESENT
        return Finding(label, probability, grade, at_least)


@dataclass(frozen=True)
class Disease:
    """What a report says of a disease, and how its finding is decided."""

    title: str
    looked_at: str
    """The part of the retina that the detector sees."""
    positive_means: str
    rule: DecisionRule
