"""What every detector is: from uint8 NHWC images to the outputs that a bundle's detector gives."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from training.recipes.schema import OutputKind, heads


@dataclass(frozen=True)
class Reading:
    features: Tensor
    logits: dict[str, Tensor]
    """By head."""
    maps: dict[str, Tensor] = field(default_factory=dict)
    """Logits of the evidence at each place, by head."""
    lesions: Tensor | None = None


class Detector(nn.Module):
    trunk: nn.Module
    width: int
    """Of the features."""

    def __init__(self, outputs: dict[str, OutputKind]) -> None:
        super().__init__()
        self.outputs, self.heads = outputs, heads(outputs)

    def read(self, image: Tensor) -> Reading:
        raise NotImplementedError

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        reading, answers = self.read(image), {}
        for name, kind in self.outputs.items():
            own = [reading.logits[head].softmax(1) for head in heads({name: kind})]
            answers[name] = _grades([p[:, 1] for p in own]) if kind == "graded" else own[0]
            if name in reading.maps:
                answers[f"{name}_map"] = reading.maps[name].sigmoid()
        return answers

    def two_classes(self, scores: Tensor) -> dict[str, Tensor]:
        """The softmax of (0, z) is the sigmoid of z."""
        logits = torch.stack([torch.zeros_like(scores), scores], -1)
        return {head: logits[:, index] for index, head in enumerate(self.heads)}


def _grades(at_least: list[Tensor]) -> Tensor:
    """Each grade's probability. Evidence of a worse grade is evidence of every milder one."""
    ordered = [torch.zeros_like(at_least[0])]
    for probability in reversed(at_least):
        ordered.insert(0, torch.maximum(probability, ordered[0]))
    bounds = torch.stack([torch.ones_like(ordered[0]), *ordered], 1)
    return bounds[:, :-1] - bounds[:, 1:]
