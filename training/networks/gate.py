"""The shipped gate, after DLIFS (Li et al., npj Digital Medicine 2020).

It differs from the paper in having a small backbone, and in answering more than "poor": see
`app.inference.gate`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from app.inference.gate import KINDS
from app.screening.quality import CAUSES, CRITERIA
from training.networks.objective import Batch
from training.networks.trunks import backbone
from training.recipes.schema import GATE_CELL, UNKNOWN, NetworkRecipe

_WIDTH = 64
_VERDICTS = {"criteria": len(CRITERIA), "causes": len(CAUSES), "kind": len(KINDS)}
_MARK_SIGMA, _PEAK_RADIUS = 0.65, 2.5
"""In cells. Further out lies the mirror-image fovea of the other eye."""


def _conv(inputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, _WIDTH, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU())


class _Pyramid(nn.Module):
    """A backbone's fine features, with its coarser ones added for context."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_conv(width, 1) for width in widths)
        self.merge = _conv(_WIDTH, 3)

    def forward(self, levels: list[Tensor], side: int) -> Tensor:
        maps = [lateral(level) for lateral, level in zip(self.lateral, levels, strict=True)]
        first, *rest = (functional.interpolate(each, side, mode="bilinear") for each in maps)
        return torch.as_tensor(self.merge(sum(rest, first)))


class GateNetwork(nn.Module):
    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__()
        self.trunk = backbone(recipe, features_only=True)
        self.pyramid = _Pyramid(self.trunk.feature_info.channels()[-3:])
        self.maps = nn.Conv2d(_WIDTH, 3, 1)
        pooled = 3 * _WIDTH + self.trunk.feature_info.channels()[-1]
        self.summary = nn.Sequential(nn.Linear(pooled, 128), nn.ReLU())
        self.verdicts = nn.Linear(128, sum(_VERDICTS.values()))

    def logits(self, image: Tensor) -> dict[str, Tensor]:
        levels = self.trunk(_channels(image))[-3:]
        fine = self.pyramid(levels, image.shape[1] // GATE_CELL)
        maps = self.maps(fine).float()
        # The criteria are about the disc and the macula, so read the features where they are.
        places = maps[:, :2].flatten(2).softmax(-1).detach()
        at_landmarks = (places @ fine.flatten(2).transpose(1, 2)).flatten(1)
        pooled = torch.cat([at_landmarks, fine.mean((2, 3)), levels[-1].mean((2, 3))], 1)
        verdicts = self.verdicts(self.summary(pooled)).float().split(list(_VERDICTS.values()), 1)
        found = dict(zip(_VERDICTS, verdicts, strict=True))
        return found | {"landmarks": maps[:, :2], "obscured": maps[:, 2]}

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        logits = self.logits(image)
        return {
            "criteria": logits["criteria"].sigmoid(),
            "causes": logits["causes"].softmax(1),
            "kind": logits["kind"].softmax(1),
            "landmarks": locate(logits["landmarks"]),
            "obscured": logits["obscured"].sigmoid(),
        }


class GateObjective(nn.Module):
    def __init__(self, network: GateNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits, size = self.network.logits(batch["image"]), len(batch["image"])
        criteria, obscured = (
            functional.binary_cross_entropy_with_logits(logits[name], truth.clamp(0), truth >= 0)
            for name, truth in [(name, batch[name]) for name in ("criteria", "obscured")]
        )
        cause, kind = (
            functional.cross_entropy(
                logits[name], batch[name], ignore_index=UNKNOWN, reduction="sum"
            )
            for name in ("causes", "kind")
        )
        maps, marks = logits["landmarks"], batch["marks"]
        side, known = maps.shape[-1], marks[..., 0] != UNKNOWN
        gaps = (cell_centres(side, maps.device) - marks[:, :, None]).square().sum(-1) * side**2
        in_view = ((marks > 0) & (marks < 1)).all(-1)
        # A landmark that is out of view is taught as a flat map, which reads as "unsure".
        target = (-gaps / (2 * _MARK_SIGMA**2) * in_view[..., None]).softmax(-1)
        spread = functional.kl_div(maps.flatten(2).log_softmax(-1), target, reduction="none")
        miss = (locate(maps)[..., :2] - marks).abs().sum(-1) * side
        return {
            "criteria": 6 * criteria,
            "cause": 0.7 * cause / size,
            "kind": kind / size,
            "obscured": 3 * obscured,
            "marks": 0.7 * (spread.sum(-1) * known).mean(),
            "miss": 0.5 * (miss.clamp(max=2) * in_view).mean(),
        }


def _channels(image: Tensor) -> Tensor:
    """Red, green, and green's local contrast. Brightness stays, since exposure is to be judged."""
    pixels = image.permute(0, 3, 1, 2)[:, :2].float()
    green = pixels[:, 1:]
    around = functional.avg_pool2d(
        functional.avg_pool2d(green, 4), 3, 1, 1, count_include_pad=False
    )
    around = functional.interpolate(around, scale_factor=4, mode="bilinear")
    contrast = (8 * (green - around) / (around + 20)).tanh()
    channels = torch.cat([(pixels / 64).sqrt() - 1, contrast], 1)
    return channels.contiguous(memory_format=torch.channels_last)


def cell_centres(side: int, device: torch.device) -> Tensor:
    """(x, y) of each cell of a map, row by row, in fractions of the view."""
    steps = (torch.arange(side, device=device) + 0.5) / side
    return torch.stack([steps.repeat(side), steps.repeat_interleave(side)], 1)


def locate(logits: Tensor) -> Tensor:
    """Each map's centre of mass around its peak, and the probability that lies there."""
    side = logits.shape[-1]
    centres = cell_centres(side, logits.device)
    probabilities = logits.flatten(2).softmax(-1)
    peaks = centres[probabilities.argmax(-1)]
    near = (centres - peaks[:, :, None]).square().sum(-1) < (_PEAK_RADIUS / side) ** 2
    weights = probabilities * near
    mass = weights.sum(-1, keepdim=True)
    return torch.cat([(weights[..., None] * centres).sum(2) / mass, mass], -1)
