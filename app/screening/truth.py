"""Rule 8: what a grader's findings make of an eye."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.screening.criteria import named
from app.screening.findings import RETINOPATHY, Label, Severity


@dataclass(frozen=True)
class Truth:
    labels: dict[str, Label]
    """By disease, where known."""
    grade: tuple[Severity, Severity] | None = None
    """Of retinopathy: the least and the most that the grader's word can mean."""

    def has(self, disease: str) -> bool:
        return self.labels.get(disease, Label.ABSENT) is not Label.ABSENT

    def is_positive(self, disease: str) -> bool:
        """Retinopathy is left out only where it is known to be mild."""
        return self.has(disease) and not (disease == RETINOPATHY and self.mild)

    def is_healthy(self, diseases: Iterable[str]) -> bool:
        return set(self.labels) >= set(named(diseases)) and not any(map(self.has, self.labels))

    @property
    def mild(self) -> bool:
        return self.grade is not None and self.grade[1] is Severity.MILD

    @property
    def from_moderate(self) -> bool:
        return self.grade is not None and self.grade[0].rank >= Severity.MODERATE.rank

    @property
    def severe(self) -> bool:
        """The English R2, which is moderate or severe, counts."""
        return self.from_moderate and self.grade != (Severity.MODERATE, Severity.MODERATE)
