"""Training the shipped gate."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from app.imaging.views import Pixels
from training.data.public import PublicImage
from training.gate.lessons import GateLessons
from training.gate.network import GateNetwork, cell_centres, locate
from training.loop import Batch, Groups, fit
from training.recipes.schema import SmallGate

_MARK_SIGMA = 0.65
"""In cells."""


class GateObjective(nn.Module):
    def __init__(self, network: GateNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network.logits(batch["image"])
        size = len(batch["image"])
        known = batch["criteria"] >= 0
        criteria = functional.binary_cross_entropy_with_logits(
            logits["criteria"][known], batch["criteria"][known], reduction="sum"
        )
        cause, kind = (
            functional.cross_entropy(scores, truth, ignore_index=-1, reduction="sum")
            for scores, truth in [
                (logits["causes"], batch["cause"]),
                (logits["kind"], batch["kind"]),
            ]
        )
        obscured = functional.binary_cross_entropy_with_logits(
            logits["obscured"], batch["obscured"]
        )
        return {
            "criteria": 2 * criteria / size,
            "cause": 0.7 * cause / size,
            "kind": kind / size,
            "obscured": 3 * obscured,
            **_landmark_losses(logits["landmarks"], batch["marks"]),
        }


def _landmark_losses(logits: Tensor, marks: Tensor) -> dict[str, Tensor]:
    side = logits.shape[-1]
    gaps = (cell_centres(side, logits.device) - marks[:, :, None]).square().sum(-1) * side**2
    in_view = ((marks > 0) & (marks < 1)).all(-1)
    # A landmark that is out of view is taught as a flat map, which reads as "unsure".
    target = (-gaps / (2 * _MARK_SIGMA**2) * in_view[..., None]).softmax(-1)
    spread = functional.kl_div(logits.flatten(2).log_softmax(-1), target, reduction="none")
    miss = (locate(logits)[..., :2] - marks).abs().sum(-1) * side
    return {
        "marks": 0.7 * spread.sum(-1).mean(),
        "miss": 0.3 * (miss.clamp(max=2) * in_view).mean(),
    }


def train_gate(
    images: list[PublicImage], recipe: SmallGate, folder: Path
) -> tuple[GateNetwork, list[Pixels]]:
    """The network, and a draw of what it learnt from, to set its int8 ranges by."""
    torch.manual_seed(recipe.seed)
    network = GateNetwork(recipe.backbone, recipe.pretrained)
    network.to(memory_format=torch.channels_last)
    heads = [p for name, p in network.named_parameters() if not name.startswith(("edges", "trunk"))]
    groups: Groups = [
        {"params": list(network.trunk.parameters())},
        {"params": heads, "lr": recipe.head_learning_rate},
    ]
    lessons = GateLessons([image for image in images if image.split == "train"], recipe)
    fit(GateObjective(network), groups, lessons, recipe, folder)
    rng = np.random.default_rng(recipe.seed)
    drawn = [index for batch in lessons.batches(rng)[:8] for index in batch]
    return network, [lessons.example(index, rng)["image"] for index in drawn]
