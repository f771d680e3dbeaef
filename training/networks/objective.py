"""Each paper's total loss, around any detector."""

from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from app.screening.findings import OTHER_ABNORMALITY
from training.networks import losses
from training.networks.detector import Detector, Reading
from training.recipes.schema import UNKNOWN, NetworkRecipe

Batch: TypeAlias = dict[str, Tensor]
PROJECTION = 128


def _projection(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, PROJECTION))


class TrustObjective(nn.Module):
    """TrustDetector's equation 5, with our two additions where the recipe gives them a weight.

    A batch has `image`, `eye`, `labels` by head, `severity` by disease, and perhaps `places`.
    """

    def __init__(self, network: Detector, ratios: list[list[float]], recipe: NetworkRecipe) -> None:
        super().__init__()
        self.network, self.ratios, self.recipe = network, ratios, recipe
        self.eye_projection = _projection(network.width)
        self.rank_projection = _projection(network.width)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        reading = self.network.read(batch["image"])
        with torch.autocast(reading.features.device.type, enabled=False):
            return self._losses(reading, batch)

    def _losses(self, reading: Reading, batch: Batch) -> dict[str, Tensor]:
        recipe, features, eyes = self.recipe, reading.features.float(), batch["eye"]
        logits = [each.float() for each in reading.logits.values()]
        u = functional.normalize(self.eye_projection(features))
        v = functional.normalize(self.rank_projection(features))
        ratios = map(u.new_tensor, self.ratios)
        cbce = map(losses.class_balanced_cross_entropy, logits, batch["labels"].T, ratios)
        rank = [losses.rank_contrast(v, severity) for severity in batch["severity"].T]
        found = {
            "cbce": torch.stack(list(cbce)).sum(),
            "eye_con": recipe.alpha * losses.eye_consistency(u, eyes),
            "rank": recipe.beta * torch.stack(rank).sum(),
        }
        if recipe.agreement:
            gaps = torch.stack([losses.disagreement(each, eyes) for each in logits])
            found["agreement"] = recipe.agreement * gaps.sum()
        if recipe.places and reading.lesions is not None:
            lesions, mass = batch["places"][..., :-1], batch["places"][..., -1]
            errors = _place_errors(reading.lesions, lesions, positive=4)
            if OTHER_ABNORMALITY in reading.maps:
                errors = errors + _place_errors(reading.maps[OTHER_ABNORMALITY], mass, positive=1)
            found["places"] = recipe.places * errors
        return found


def _place_errors(logits: Tensor, truth: Tensor, positive: float) -> Tensor:
    weights = (truth == 0) + positive * (truth == 1)
    return functional.binary_cross_entropy_with_logits(logits.float(), truth.clamp(0), weights)


class DlifsObjective(nn.Module):
    """Binary cross-entropy, a mean over the known labels."""

    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = torch.cat(list(self.network.read(batch["image"]).logits.values())).float()
        labels = batch["labels"].T.flatten()
        total = functional.cross_entropy(logits, labels, ignore_index=UNKNOWN, reduction="sum")
        return {"bce": total / (labels != UNKNOWN).sum().clamp(min=1)}
