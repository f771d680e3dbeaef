"""Rule 9: what a report covers, and what it does not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from app.screening.assessment import Assessment, Camera
from app.screening.criteria import shortfalls
from app.screening.findings import DecisionRule
from app.screening.rulebook import Rulebook
from app.screening.validation import Validation

_LIMITS = (
    "Only the diseases listed as assessed were looked for, and only in the parts of the retina "
    "named. Every other disease and every other part of the eye was not assessed."
)
NOT_A_DEVICE = "Retina Screen is not a certified medical device."


@dataclass(frozen=True)
class Assessed:
    title: str
    looked_at: str
    positive_means: str
    rule: DecisionRule


@dataclass(frozen=True)
class Standing:
    """Where the bundle stands under rule 8, at this site and on one kind of camera."""

    camera: Camera | None
    validated: bool
    evidence: Validation | None
    shortfalls: tuple[str, ...]


@dataclass(frozen=True)
class Scope:
    assessed: dict[str, Assessed]
    not_assessed: dict[str, str]
    """The title of each of the bundle's diseases that has no finding at this visit."""
    statements: tuple[str, ...]
    validation: tuple[Standing, ...]
    """For each kind of camera at this visit."""

    @property
    def titles(self) -> dict[str, str]:
        return {name: disease.title for name, disease in self.assessed.items()} | self.not_assessed


def limits(rules: Iterable[DecisionRule]) -> str:
    if any(rule.grade_thresholds for rule in rules):
        return f"{_LIMITS} The models grade only retinopathy, and judge urgency by that alone."
    return f"{_LIMITS} The findings say nothing of severity or urgency."


def describe_scope(
    rules: dict[str, DecisionRule], images: Sequence[Assessment], rulebook: Rulebook, site: str
) -> Scope:
    diseases = rulebook.diseases
    cameras = sorted({image.camera for image in images}, key=str)
    means = {name: rulebook.positive_means(name, site, cameras) for name in rules}
    assessed = {
        name: Assessed(disease.title, disease.looked_at, means[name], rules[name])
        for name, disease in diseases.items()
        if name in rules
    }
    omitted = {name: disease.title for name, disease in diseases.items() if name not in rules}
    unassessed = (f"{title}: not assessed." for title in omitted.values())
    statements = (*unassessed, limits(rules.values()), NOT_A_DEVICE)
    standings = tuple(_standing(rulebook, site, camera) for camera in cameras)
    return Scope(assessed, omitted, statements, standings)


def _standing(rulebook: Rulebook, site: str, camera: Camera | None) -> Standing:
    evidence = rulebook.validation(site, camera)
    missed = tuple(shortfalls(evidence)) if evidence else ()
    return Standing(camera, rulebook.is_validated(site, camera), evidence, missed)
