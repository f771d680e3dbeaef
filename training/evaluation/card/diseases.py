"""How well the detectors do on real images, among those that the gate passes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from app.screening.findings import (
    EDEMA,
    GLAUCOMA,
    OTHER_ABNORMALITY,
    RETINOPATHY,
    Finding,
    Label,
    Severity,
)
from training.data.cohort import Case
from training.data.targets import classes
from training.evaluation.card.figures import Figure, auc, share
from training.evaluation.card.reader import Reader, flagged


def is_normal(case: Case) -> bool:
    return case.cell("diagnosis") in ("normal fundus", "healthy")


class Question(NamedTuple):
    title: str
    disease: str
    grade: Severity = Severity.MILD
    """From which an eye is positive."""
    negative: Callable[[Case], bool] | None = None
    """Of an eye that is not positive. By default, where its labels say so."""

    def truth(self, case: Case) -> bool | None:
        label = classes(case.image, {self.disease: "graded"})[self.grade.rank - 1]
        negative = self.negative(case) if self.negative else label == 0
        return True if label == 1 else False if negative else None

    def answer(self, finding: Finding) -> tuple[bool, float]:
        if finding.grade is None or finding.at_least is None:
            return flagged(finding), finding.probability
        return finding.grade.rank >= self.grade.rank, finding.at_least[self.grade]


ANY, EXUDATES = Question("Any retinopathy", RETINOPATHY), Question("Edema", EDEMA)
MODERATE = Question("Moderate or worse", RETINOPATHY, Severity.MODERATE)
SEVERE = Question("Severe or worse", RETINOPATHY, Severity.SEVERE)
DISC = Question("Glaucoma", GLAUCOMA)
_LOOK_ALIKES = MODERATE._replace(
    title="Moderate or worse, with its look-alikes as negatives",
    negative=lambda case: case.cell(f"{RETINOPATHY}_grade") != "present",
)
_OTHER = Question("Another abnormality, against normal eyes", OTHER_ABNORMALITY, negative=is_normal)
SETS = {
    "odir": ("ODIR", [ANY, MODERATE, _LOOK_ALIKES, SEVERE, _OTHER, DISC]),
    "idrid": ("IDRiD", [ANY, MODERATE, SEVERE, EXUDATES]),
    "tvhl": ("TVHL", [ANY, EXUDATES]),
    "hrf": ("HRF", [ANY, DISC]),
}


def accuracy(question: Question, on: str, read: Sequence[tuple[Case, Finding]]) -> Iterator[Figure]:
    known = [(case, finding) for case, finding in read if question.truth(case) is not None]
    truth = np.array([question.truth(case) for case, _ in known], bool)
    said, scores = np.array([question.answer(finding) for _, finding in known]).reshape(-1, 2).T
    yield auc(question.title, on, truth, scores, [case.person for case, _ in known])
    yield share(f"{question.title}: sensitivity", on, said[truth] == 1)
    yield share(f"{question.title}: specificity", on, said[~truth] == 0)
    if question is DISC and on == "ODIR" and truth.any():
        bar = np.quantile(scores[truth], 0.15, method="lower")
        yield share("Glaucoma: specificity at 85% sensitivity", on, scores[~truth] < bar)


def on_labelled_sets(reader: Reader) -> Iterator[Figure]:
    for source, (on, questions) in SETS.items():
        read = [(c, found) for c in reader.left_out(source) if (found := reader.findings(c))]
        for question in questions:
            own = [(c, found[question.disease]) for c, found in read if question.disease in found]
            yield from accuracy(question, on, own)
        clear = [
            {f.label for f in found.values()} == {Label.ABSENT} for c, found in read if is_normal(c)
        ]
        yield share("Normal eyes with no finding of any kind", on, clear)
