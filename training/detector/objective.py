"""TrustDetector's total loss, around any network that gives features and logits."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.detector.losses import class_balanced_cross_entropy, eye_consistency, rank_contrast
from training.loop import Batch

PROJECTION = 128


@dataclass(frozen=True)
class Reading:
    features: Tensor
    logits: dict[str, Tensor]
    """By disease."""
    maps: dict[str, Tensor] = field(default_factory=dict)
    """Logits of the evidence at each place, by disease."""
    lesions: Tensor | None = None


class Detector(nn.Module):
    """From uint8 NHWC images to the outputs that a bundle's detector gives."""

    width: int
    """Of the features."""

    def read(self, image: Tensor) -> Reading:
        raise NotImplementedError

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        reading = self.read(image)
        return {
            **{disease: logits.softmax(1) for disease, logits in reading.logits.items()},
            **{f"{disease}_map": logits.sigmoid() for disease, logits in reading.maps.items()},
        }


def _projection(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, PROJECTION))


class TrustObjective(nn.Module):
    """Equation 5. A batch has `image`, `eye`, and by disease `labels` and `severity`."""

    def __init__(
        self, detector: Detector, ratios: dict[str, list[float]], alpha: float, beta: float
    ) -> None:
        super().__init__()
        self.detector, self.ratios, self.alpha, self.beta = detector, ratios, alpha, beta
        self.eye_projection = _projection(detector.width)
        self.rank_projection = _projection(detector.width)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        reading = self.detector.read(batch["image"])
        with torch.autocast(reading.features.device.type, enabled=False):
            return self.losses(reading, batch)

    def losses(self, reading: Reading, batch: Batch) -> dict[str, Tensor]:
        features = reading.features.float()
        u = functional.normalize(self.eye_projection(features))
        v = functional.normalize(self.rank_projection(features))
        cbce = [
            class_balanced_cross_entropy(
                reading.logits[disease].float(), labels, u.new_tensor(ratios)
            )
            for (disease, ratios), labels in zip(
                self.ratios.items(), batch["labels"].T, strict=True
            )
        ]
        rank = [rank_contrast(v, severity) for severity in batch["severity"].T]
        return {
            "cbce": torch.stack(cbce).sum(),
            "eye_con": self.alpha * eye_consistency(u, batch["eye"]),
            "rank": self.beta * torch.stack(rank).sum(),
        }
