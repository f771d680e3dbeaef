"""What a clinician found in one eye: in a review, blind, or in an archive's table."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field

from app.screening.findings import OTHER_ABNORMALITY, RETINOPATHY, Label, Severity, Urgency
from app.screening.recommendation import Recommendation
from app.screening.refusal import Refusal

CLINICIANS_TITLES = {OTHER_ABNORMALITY: "Another abnormality"}
"""What a clinician may report or leave out, whether or not the models look for it."""


@dataclass(frozen=True)
class Grade:
    findings: dict[str, Label | None]
    """By disease. None where the clinician cannot tell."""
    gradable: dict[str, bool]
    """By image id, for every image that the clinician saw."""
    _: KW_ONLY
    grades: dict[str, Severity] = field(default_factory=dict)
    """By disease, where given."""
    at_most: dict[str, Severity] = field(default_factory=dict)
    """Where a table's scale is coarser than ours: the grade lies from `grades` up to this."""
    urgency: Urgency | None = None
    fellow_eye_note: str = ""
    """Why the patient's other eye has no image."""

    @property
    def positives(self) -> dict[str, Label]:
        return {n: label for n, label in self.findings.items() if label and label != Label.ABSENT}

    @property
    def is_urgent(self) -> bool:
        """A severe grade is, unless the clinician says otherwise."""
        severe = any(grade.rank >= Severity.SEVERE.rank for grade in self.grades.values())
        return self.urgency is Urgency.URGENT if self.urgency else severe

    @property
    def calls_for(self) -> Recommendation:
        """For a grade that came with no recommendation: all but mild retinopathy is referred."""
        if any((self.grades | self.at_most).get(n) is not Severity.MILD for n in self.positives):
            return Recommendation.REFER
        return Recommendation.NO_REFERRAL if any(self.gradable.values()) else Recommendation.RETAKE

    def grade_of(self, disease: str) -> str | None:
        """In words, such as `moderate to severe`."""
        ends = (grades[disease] for grades in (self.grades, self.at_most) if disease in grades)
        return " to ".join(ends) or None

    def says(self, disease: str) -> str:
        label = self.findings.get(disease) or "cannot tell"
        grade = self.grade_of(disease) if disease in self.positives else None
        return f"{label}, graded {grade}" if grade else label

    def check(self, diseases: Collection[str], images: Collection[str]) -> None:
        """Refuse a grade that does not speak of exactly this visit, or contradicts itself."""
        if self.gradable.keys() != set(images):
            raise Refusal(
                "visit_changed",
                "The images that you graded are not the ones that the visit has now. "
                "Load it again, and look at each.",
            )
        needed = [name for name in diseases if name not in CLINICIANS_TITLES]
        if self.findings.keys() - CLINICIANS_TITLES.keys() != set(needed):
            raise Refusal(
                "invalid_findings", f"Give a finding, or null, for each of {', '.join(needed)}."
            )
        if Label.ABSENT in self.findings.values() and not any(self.gradable.values()):
            raise Refusal(
                "invalid_findings",
                "With every image poor, no disease can be called absent. "
                "Mark an image good, or say that you cannot tell.",
            )
        for name, grade in self.grades.items():
            if name != RETINOPATHY:
                raise Refusal("invalid_grade", f"{name!r} has no grades. Only {RETINOPATHY} has.")
            label = self.findings.get(name)
            if label is None or (label is Label.ABSENT) != (grade is Severity.NONE):
                raise Refusal(
                    "invalid_grade",
                    f"Retinopathy is graded {grade}, but its finding is "
                    f"{label or 'cannot tell'}. Change one of them.",
                )
