"""All that `retina-lab evaluate` says of a set of predictions."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from app.screening.findings import Label
from app.screening.refusal import Refusal
from training.evaluation.metrics import confusion, detection, levels, mean_metrics, paper_metrics
from training.evaluation.predictions import Prediction, answers, gate_answers


def score(predictions: Sequence[Prediction], diseases: Sequence[str]) -> dict[str, Any]:
    given, gate = {d: answers(predictions, d) for d in diseases}, gate_answers(predictions)
    if not gate and not any(given.values()):
        raise Refusal(
            "nothing_to_score",
            f"No image has both a label and an answer: of {len(predictions)}, "
            f"{sum(bool(p.poor) for p in predictions)} were ungradable and "
            f"{sum(bool(p.rejection) for p in predictions)} rejected.",
        )
    by_disease = {}
    for disease, known in given.items():
        unanswered = [
            label
            for p in predictions
            if (label := p.case.image.labels.get(disease)) and disease not in p.labels
        ]
        by_disease[disease] = {
            **paper_metrics(disease, known),
            **asdict(detection(known)),
            "images": len(known),
            "unanswered": len(unanswered),
            "unanswered_positives": sum(label is not Label.ABSENT for label in unanswered),
            "levels": levels(disease, known),
            "confusion": confusion(disease, known),
        }
    return {
        **mean_metrics(given),
        "images": len(predictions),
        "ungradable": sum(bool(p.poor) for p in predictions),
        "rejected": [
            {"row": p.case.image.row, "message": p.rejection} for p in predictions if p.rejection
        ],
        "diseases": by_disease,
        "gate": asdict(detection(gate)) if gate else None,
    }
