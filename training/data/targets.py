"""From a labelled image to the numbers that a network is taught."""

from collections.abc import Iterable

from app.exchange.labels import LabelledImage
from app.screening.findings import GLAUCOMA, MODEL_GRADES, Label
from training.recipes.schema import POOR, UNKNOWN, OutputKind

TWO_LEVELS = (Label.ABSENT, Label.PRESENT)


def levels_among(disease: str, truths: Iterable[Label | None]) -> tuple[Label, ...]:
    """TrustDetector's classes."""
    return tuple(Label) if disease == GLAUCOMA or Label.SUSPICIOUS in truths else TWO_LEVELS


def classes(image: LabelledImage, outputs: dict[str, OutputKind]) -> list[int]:
    """For each head. With two classes `suspicious` is positive, as it leads to a referral."""
    found = []
    for name, kind in outputs.items():
        level, grade = _level(image, name), image.grades.get(name)
        found.append(min(level, 2 if kind == "three_class" else 1))
        for bar in MODEL_GRADES[1:] if kind == "graded" else ():
            below = level == 0 or (grade and grade.at_most.rank < bar.rank)
            found.append(
                0 if below else 1 if grade and grade.at_least.rank >= bar.rank else UNKNOWN
            )
    return found


def severities(image: LabelledImage, diseases: Iterable[str]) -> list[int]:
    """For the Rank loss. A disease that is present with no grade ranks with moderate."""
    grades = {n: g.at_least.rank for n, g in image.grades.items() if g.at_least is g.at_most}
    return [grades.get(name, _level(image, name)) for name in diseases]


def _level(image: LabelledImage, name: str) -> int:
    if name == POOR:
        return UNKNOWN if image.poor is None else int(image.poor)
    return list(Label).index(image.labels[name]) if name in image.labels else UNKNOWN
