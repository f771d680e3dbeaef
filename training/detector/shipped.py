"""Training the shipped detectors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional

from training.data.public import PublicImage
from training.detector.calibration import platt_scaling
from training.detector.disc_lessons import DiscLessons
from training.detector.objective import Reading, TrustObjective
from training.detector.pole_lessons import PoleLessons
from training.detector.small import SmallConvNeXt
from training.loop import Batch, Groups, fit
from training.recipes.schema import SmallDetector

Scored = dict[str, tuple[np.ndarray, np.ndarray]]
"""By disease, the known labels and the logits that a network gives them."""
_LESION_WEIGHT = 30


class LesionObjective(TrustObjective):
    """TrustDetector's three losses, an eye's agreement, and the lesions' places where known."""

    agreement: float

    def losses(self, reading: Reading, batch: Batch) -> dict[str, Tensor]:
        losses = super().losses(reading, batch)
        losses["agreement"] = self.agreement * disagreement(reading, batch["eye"])
        if reading.lesions is not None:
            truth = batch["lesions"]
            errors = functional.binary_cross_entropy_with_logits(
                reading.lesions.float(), truth, (truth >= 0) * (1 + 3 * truth)
            )
            losses["lesions"] = _LESION_WEIGHT * errors
        return losses


def disagreement(reading: Reading, eyes: Tensor) -> Tensor:
    """The symmetric KL divergence between the answers, summed over pairs of one eye's images.

    EyeCon draws an eye's features together, which leaves its answers free to differ.
    """
    logits = torch.stack([pair[:, 1] - pair[:, 0] for pair in reading.logits.values()], 1).float()
    gaps = (logits[:, None] - logits) * (logits.sigmoid()[:, None] - logits.sigmoid())
    return gaps[eyes[:, None] == eyes].sum() / 2


class HeldOut:
    """Validation images, drawn and augmented as in training, but the same every time."""

    def __init__(self, lessons: PoleLessons | DiscLessons, batches: int) -> None:
        rng = np.random.default_rng(0)
        indices = [index for batch in lessons.batches(rng)[:batches] for index in batch]
        examples = [lessons.example(index, rng) for index in indices]
        self.images = torch.tensor(np.stack([example["image"] for example in examples]))
        self.labels = np.stack([example["labels"] for example in examples])

    def scores(self, network: SmallConvNeXt) -> Scored:
        device = network.evidence.weight.device
        with torch.no_grad():
            readings = [network.read(images.to(device)) for images in torch.split(self.images, 8)]
        scores = {}
        for disease, labels in zip(network.diseases, self.labels.T, strict=True):
            logits = (
                torch.cat([reading.logits[disease][:, 1] for reading in readings]).cpu().numpy()
            )
            scores[disease] = labels[labels >= 0], logits[labels >= 0]
        return scores


def train_detector(
    network: SmallConvNeXt,
    kind: type[PoleLessons | DiscLessons],
    images: list[PublicImage],
    recipe: SmallDetector,
    folder: Path,
) -> None:
    images = [image for image in images if image.source != recipe.leave_out]
    lessons = kind([image for image in images if image.split == "train"], recipe)
    validation = kind([image for image in images if image.split == "validation"], recipe)
    held_out = HeldOut(validation, 10)
    objective = LesionObjective(network, lessons.ratios, recipe.alpha, recipe.beta)
    objective.to(memory_format=torch.channels_last)
    heads = [p for name, p in objective.named_parameters() if ".trunk." not in name]

    def validate() -> dict[str, float]:
        return {f"{d}_auc": roc_auc_score(*pair) for d, pair in held_out.scores(network).items()}

    for stage, place in _stages(recipe, folder):
        groups: Groups = [
            {"params": list(network.trunk.parameters())},
            {"params": heads, "lr": stage.head_learning_rate},
        ]
        objective.agreement = stage.agreement
        fit(objective, groups, lessons, stage, place, validate)
    calibrate(network, HeldOut(validation, recipe.batches_per_epoch).scores(network))


def _stages(recipe: SmallDetector, folder: Path) -> Iterator[tuple[SmallDetector, Path]]:
    yield recipe, folder
    if second := recipe.refinement:
        changes = {
            "epochs": second.epochs,
            "learning_rate": second.rate * recipe.learning_rate,
            "head_learning_rate": second.rate * recipe.head_learning_rate,
            "agreement": second.agreement,
            "seed": recipe.seed + 1,
        }
        yield recipe.model_copy(update=changes), folder / "refinement"


def calibrate(network: SmallConvNeXt, scores: Scored) -> None:
    """Fold Platt scaling into the last layer, so that the maps are on the same scale."""
    for row, disease in enumerate(network.diseases):
        slope, offset = platt_scaling(*scores[disease])
        network.evidence.weight.data[row] *= slope
        network.evidence.bias.data[row] = slope * network.evidence.bias.data[row] + offset
