"""Rule 9: what a report covers, and what it does not."""

from dataclasses import dataclass

from app.screening.findings import DecisionRule
from app.screening.protocol import Protocol

LIMITS = (
    "Only the diseases listed as assessed were looked for, and only in the parts of the retina "
    "named. Every other disease and every other part of the eye was not assessed. "
    "The findings say nothing of severity or urgency."
)
NOT_A_DEVICE = "Retina Screen is not a certified medical device."


@dataclass(frozen=True)
class Assessed:
    title: str
    looked_at: str
    positive_means: str
    rule: DecisionRule


@dataclass(frozen=True)
class Scope:
    assessed: dict[str, Assessed]
    not_assessed: dict[str, str]
    """The title of each of the bundle's diseases that has no finding at this visit."""
    statements: tuple[str, ...]


def describe_scope(rules: dict[str, DecisionRule], protocol: Protocol) -> Scope:
    diseases = protocol.diseases
    assessed = {
        name: Assessed(disease.title, disease.looked_at, disease.positive_means, rules[name])
        for name, disease in diseases.items()
        if name in rules
    }
    omitted = {name: disease.title for name, disease in diseases.items() if name not in rules}
    statements = (*(f"{title}: not assessed." for title in omitted.values()), LIMITS, NOT_A_DEVICE)
    return Scope(assessed, omitted, statements)
