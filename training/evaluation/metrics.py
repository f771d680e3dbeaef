"""TrustDetector's metrics, and DLIFS's, for any system's answers. Needs no torch."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix, f1_score

from app.screening.findings import Label
from training.data.splits import grouped
from training.data.targets import TWO_LEVELS, levels_among
from training.evaluation.intervals import Estimate, auc, proportion

PAPER_METRICS = ("F1", "Kappa", "Acc", "Con", "AccCon")
MEANS = tuple(f"m{name}" for name in PAPER_METRICS)


@dataclass(frozen=True)
class Answer:
    """What a system said of one image, for one disease whose true label is known."""

    truth: Label
    said: Label
    probability: float | None
    visit: Hashable
    person: str


@dataclass(frozen=True)
class Detection:
    """Of anything but `absent`."""

    positives: int
    sensitivity: Estimate | None
    specificity: Estimate | None
    auc: Estimate | None


def levels(disease: str, answers: Sequence[Answer]) -> tuple[Label, ...]:
    return levels_among(disease, (answer.truth for answer in answers))


def paper_metrics(disease: str, answers: Sequence[Answer]) -> dict[str, float | None]:
    """None where the data leave a figure undefined."""
    if not answers:
        return dict.fromkeys(PAPER_METRICS)
    truth, said = _classes(disease, answers)
    classes = {*truth, *said}
    f1 = None
    if levels(disease, answers) != TWO_LEVELS:
        f1 = float(f1_score(truth, said, average="macro"))
    elif Label.PRESENT in classes:
        f1 = float(f1_score(truth, said, pos_label=Label.PRESENT.value))
    visits = grouped(range(len(answers)), lambda index: answers[index].visit)
    several = [visit for visit in visits.values() if len(visit) > 1]
    return {
        "F1": f1,
        "Kappa": float(cohen_kappa_score(truth, said)) if len(classes) > 1 else None,
        "Acc": float(accuracy_score(truth, said)),
        "Con": _mean([len({said[i] for i in visit}) == 1 for visit in several]),
        "AccCon": _mean([all(said[i] == truth[i] for i in visit) for visit in several]),
    }


def mean_metrics(answers: Mapping[str, Sequence[Answer]]) -> dict[str, float | None]:
    """Each is the mean over the diseases that define it."""
    figures = [paper_metrics(disease, given) for disease, given in answers.items()]
    return {
        f"m{name}": _mean([value for each in figures if (value := each[name]) is not None])
        for name in PAPER_METRICS
    }


def detection(answers: Sequence[Answer]) -> Detection:
    ill = [a.said is not Label.ABSENT for a in answers if a.truth is not Label.ABSENT]
    well = [a.said is Label.ABSENT for a in answers if a.truth is Label.ABSENT]
    area = None
    if all(a.probability is not None for a in answers):
        area = auc(*ranking(answers), [a.person for a in answers])
    return Detection(
        len(ill), proportion(sum(ill), len(ill)), proportion(sum(well), len(well)), area
    )


def ranking(answers: Sequence[Answer]) -> tuple[list[bool], list[float]]:
    """Whether each is positive, and its probability."""
    scored = [(a, a.probability) for a in answers if a.probability is not None]
    return [a.truth is not Label.ABSENT for a, _ in scored], [p for _, p in scored]


def confusion(disease: str, answers: Sequence[Answer]) -> list[list[int]]:
    """A row for each true level, and a column for each answer."""
    names = [level.value for level in levels(disease, answers)]
    if not answers:
        return [[0] * len(names) for _ in names]
    return list(confusion_matrix(*_classes(disease, answers), labels=names).tolist())


def _classes(disease: str, answers: Sequence[Answer]) -> tuple[list[str], list[str]]:
    """For a disease of two levels `suspicious` is a positive answer, as it leads to a referral."""
    allowed = levels(disease, answers)
    said = [a.said if a.said in allowed else Label.PRESENT for a in answers]
    return [a.truth.value for a in answers], [label.value for label in said]


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
