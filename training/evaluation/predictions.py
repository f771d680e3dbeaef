"""Each labelled image beside a prediction, from a bundle or from another system's table."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from app.exchange.coding import LABELS, Coding
from app.exchange.image_rows import open_table
from app.exchange.labels import GENERAL_COLUMNS, LabelledImage, LabelTable
from app.exchange.sheets import row_faults
from app.pipeline.examiner import Examiner
from app.screening.findings import Label
from app.screening.refusal import Refusal
from app.screening.rulebook import Rulebook
from training.data.cohort import Case, distinct_cases
from training.data.seen import Seen
from training.data.splits import grouped
from training.evaluation.examination import ExaminedCase, examine_table, past_the_gate
from training.evaluation.metrics import Answer
from training.progress import note

_PAPER_DISEASES = ("macular_edema", "diabetic_retinopathy", "glaucoma")


@dataclass(frozen=True)
class Prediction:
    case: Case
    labels: dict[str, Label] = field(default_factory=dict)
    probabilities: dict[str, float] = field(default_factory=dict)
    poor: bool | None = None
    poor_probability: float | None = None
    rejection: str | None = None


def predict(
    examiner: Examiner, table: LabelTable, site: str, even_poor: bool = False
) -> list[Prediction]:
    examined = examine_table(examiner, table)
    if seen := Seen.of(examiner.networks.bundle).people([each.case for each in examined]):
        note(f"The bundle was trained on {len(seen)} of these patients, which flatters it.")
    examined = past_the_gate(examiner, examined) if even_poor else examined
    return [_of_bundle(each, examiner.rulebook, site) for each in examined]


def _of_bundle(examined: ExaminedCase, rulebook: Rulebook, site: str) -> Prediction:
    outcome = examined.outcome
    if isinstance(outcome, Refusal):
        return Prediction(examined.case, rejection=outcome.message)
    findings = rulebook.findings(site, outcome) or {}
    return Prediction(
        examined.case,
        {name: finding.label for name, finding in findings.items()},
        {name: finding.probability for name, finding in findings.items()},
        not outcome.quality.gradable,
        outcome.quality.poor_probability,
    )


def shared_diseases(labels: Path, predictions: Path, coding: Coding) -> list[str]:
    """The columns of both tables that hold labels."""
    sheet, others = open_table(labels, coding), open_table(predictions, coding).columns
    shared = {name for name in others if name not in GENERAL_COLUMNS}

    def holds_labels(name: str) -> bool:
        words = {row.cells.get(name, "").casefold() for row in sheet.rows} - {""}
        return name in coding.values or bool(words and words <= LABELS.keys())

    names = dict.fromkeys(name.removesuffix("_grade") for name in sheet.columns)
    return [n for n in names if n in _PAPER_DISEASES or (n in shared and holds_labels(n))]


def of_table(truth: LabelTable, predicted: LabelTable) -> list[Prediction]:
    """Rows are paired by path as written, else by the file meant, else by a unique file name."""
    keys: Sequence[Callable[[LabelledImage], str]] = (
        lambda image: image.image,
        lambda image: os.path.normpath(image.path.absolute()).casefold(),
        lambda image: image.path.name.casefold(),
        lambda image: image.path.stem.casefold(),
    )
    cases = distinct_cases(truth, {})
    ours = [grouped((case.image for case in cases), key) for key in keys]
    theirs = [grouped(predicted.images, key) for key in keys]
    predictions, faults = [], []
    for case in cases:
        matches = (
            candidates.get(key(case.image), [])
            for key, rivals, candidates in zip(keys, ours, theirs, strict=True)
            if len(rivals[key(case.image)]) == 1
        )
        found = next(filter(None, matches), [])
        if not found:
            faults.append((case.image.row, f"{predicted.path.name} has no row for its image"))
        elif any(other.labels != found[0].labels for other in found):
            faults.append((case.image.row, f"{predicted.path.name} has rows for it that differ"))
        else:
            first = found[0]
            predictions.append(Prediction(case, first.labels, first.probabilities, first.poor))
    if faults:
        raise row_faults(truth.path, faults)
    return predictions


def answers(predictions: Sequence[Prediction], disease: str) -> list[Answer]:
    """For the images that have both a label and a prediction."""
    return [
        Answer(truth, said, p.probabilities.get(disease), p.case.image.visit, p.case.person)
        for p in predictions
        if (truth := p.case.image.labels.get(disease)) and (said := p.labels.get(disease))
    ]


def gate_answers(predictions: Sequence[Prediction]) -> list[Answer]:
    """A poor image is a positive."""
    label = {False: Label.ABSENT, True: Label.PRESENT}
    return [
        Answer(label[poor], label[p.poor], p.poor_probability, p.case.image.row, p.case.person)
        for p in predictions
        if (poor := p.case.image.poor) is not None and p.poor is not None
    ]
