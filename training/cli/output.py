"""Results as Markdown tables, which read well on a terminal and paste into a paper's draft."""

from collections.abc import Mapping, Sequence
from typing import Any

from training.evaluation.intervals import Estimate
from training.evaluation.metrics import PAPER_METRICS


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def figure(value: float | Estimate | Mapping[str, Any] | None, spec: str = ".1%") -> str:
    if value is None:
        return "–"
    return format(Estimate(**value) if isinstance(value, Mapping) else value, spec)


def detection_cells(found: Mapping[str, Any]) -> list[str]:
    return [figure(found["sensitivity"]), figure(found["specificity"]), figure(found["auc"], ".3f")]


def show_scores(scores: Mapping[str, Any]) -> None:
    diseases = scores["diseases"]
    if diseases:
        rows = [
            [name, str(found["images"]), *(figure(found[metric]) for metric in PAPER_METRICS)]
            for name, found in diseases.items()
        ]
        mean = ["mean", "", *(figure(scores[f"m{metric}"]) for metric in PAPER_METRICS)]
        print(markdown([["", "images", *PAPER_METRICS], *rows, mean]))
    detections = diseases | ({"poor quality": scores["gate"]} if scores["gate"] else {})
    rows = [[name, str(d["positives"]), *detection_cells(d)] for name, d in detections.items()]
    print(markdown([["", "positives", "sensitivity", "specificity", "AUC"], *rows]))
    print(f"{scores['images']} distinct images, of which {scores['ungradable']} were ungradable.")
    for rejected in scores["rejected"]:
        print(f"Row {rejected['row']} was rejected: {rejected['message']}")
    for name, found in diseases.items():
        if found["unanswered"]:
            print(
                f"{name}: the figures leave out {found['unanswered']} labelled images "
                f"with no answer, {found['unanswered_positives']} of them positive."
            )
