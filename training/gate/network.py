"""The shipped gate, after DLIFS (Li et al., npj Digital Medicine 2020).

It differs from the paper in keeping only InceptionResNetV2's stem and first two residual blocks,
under a small pyramid for context, and in answering more than "poor": see `app.inference.gate`.
"""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from app.inference.gate import KINDS
from app.screening.quality import CAUSES, CRITERIA

STRIDE = 8
_WIDTH = 96
_PEAK_RADIUS = 2.5
"""In cells. Further out lies the mirror-image fovea of the other eye."""


def _conv(inputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, _WIDTH, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU())


class GateNetwork(nn.Module):
    def __init__(self, backbone: str, pretrained: bool) -> None:
        super().__init__()
        layers = list(timm.create_model(backbone, pretrained=pretrained).children())
        stem, mixed_5b, blocks = layers[:7], layers[7], list(layers[8].children())
        # Padded, so that the maps reach the image's edge, where a conventional camera has the disc.
        for layer in nn.Sequential(*stem).modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d) and layer.kernel_size in (3, (3, 3)):
                layer.padding = (1, 1)
        self.edges = nn.Sequential(*stem[:4]).requires_grad_(False)
        self.trunk = nn.Sequential(*stem[4:], mixed_5b, *blocks[:2])
        self.fine = _conv(320, kernel=1)
        self.middle = nn.Sequential(_conv(_WIDTH, stride=2), _conv(_WIDTH))
        self.coarse = nn.Sequential(_conv(_WIDTH, stride=2), _conv(_WIDTH), _conv(_WIDTH))
        self.merge_middle, self.merge_fine = _conv(_WIDTH), _conv(_WIDTH)
        self.maps = nn.Conv2d(_WIDTH, 3, 1)
        self.summary = nn.Sequential(nn.Linear(4 * _WIDTH, 128), nn.ReLU())
        self.verdicts = nn.Linear(128, len(CRITERIA) + len(CAUSES) + len(KINDS))

    def logits(self, image: Tensor) -> dict[str, Tensor]:
        fine = self.fine(self.trunk(self.edges(_channels(image))))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.merge_middle(middle + functional.interpolate(coarse, scale_factor=2))
        fine = self.merge_fine(fine + functional.interpolate(middle, scale_factor=2))
        maps = self.maps(fine).float()
        # The criteria are about the disc and the macula, so read the features where they are.
        places = maps[:, :2].flatten(2).softmax(-1).detach()
        at_landmarks = (places @ fine.flatten(2).transpose(1, 2)).flatten(1)
        pooled = torch.cat([at_landmarks, fine.mean((2, 3)), coarse.mean((2, 3))], 1)
        criteria, causes, kind = (
            self.verdicts(self.summary(pooled))
            .float()
            .split([len(CRITERIA), len(CAUSES), len(KINDS)], 1)
        )
        return {
            "criteria": criteria,
            "causes": causes,
            "kind": kind,
            "landmarks": maps[:, :2],
            "obscured": maps[:, 2],
        }

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        logits = self.logits(image)
        return {
            "criteria": logits["criteria"].sigmoid(),
            "causes": logits["causes"].softmax(1),
            "kind": logits["kind"].softmax(1),
            "landmarks": locate(logits["landmarks"]),
            "obscured": logits["obscured"].sigmoid(),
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
