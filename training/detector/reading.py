"""What a network in training makes of a split's images, with no gate before it."""

from collections.abc import Mapping

import torch
from torch import Tensor

from app.screening.findings import DecisionRule
from training.data.lessons import TableLessons
from training.detector.objective import Detector
from training.evaluation.predictions import Prediction
from training.loop import processes


@torch.no_grad()
def logits_and_labels(network: Detector, lessons: TableLessons) -> dict[str, tuple[Tensor, Tensor]]:
    device = processes().device
    network.to(device).eval()
    batches = [
        network.read(torch.from_numpy(images).to(device)).logits
        for images in lessons.plain_batches()
    ]
    labels = torch.tensor([lessons.labels(case) for case in lessons.cases])
    return {
        disease: (torch.cat([batch[disease] for batch in batches]).float().cpu(), column)
        for disease, column in zip(lessons.levels, labels.T, strict=True)
    }


def predict(
    network: Detector, lessons: TableLessons, rules: Mapping[str, DecisionRule]
) -> list[Prediction]:
    predictions = [Prediction(case) for case in lessons.cases]
    if predictions:
        for disease, (logits, _) in logits_and_labels(network, lessons).items():
            for prediction, scores in zip(predictions, logits.softmax(1).tolist(), strict=True):
                finding = rules[disease].decide(tuple(scores))
                prediction.labels[disease] = finding.label
                prediction.probabilities[disease] = finding.probability
    return predictions
