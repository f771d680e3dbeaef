"""The shipped detectors, after TrustDetector (Hu et al., MICCAI 2024).

They differ from the paper in using a small ConvNeXt up to its third stage, in seeing a view that is
registered on the disc and fovea, and in normalising away each camera's colour and contrast.
"""

import copy
from collections.abc import Sequence

import timm
import torch
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn
from torch.nn import functional

from training.detector.objective import Detector, Reading

LESIONS = ("microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate")
STRIDE = 16
_TOP_PLACES = 6


class SmallConvNeXt(Detector):
    def __init__(self, backbone: str, pretrained: bool, diseases: Sequence[str]) -> None:
        super().__init__()
        parts = dict(timm.create_model(backbone, pretrained, drop_path_rate=0.1).named_children())
        self.trunk = nn.Sequential(parts["stem"], *list(parts["stages"].children())[:3])
        self.diseases = tuple(diseases)
        self.width = self.trunk(torch.zeros(1, 3, STRIDE, STRIDE)).shape[1]
        self.norm = nn.LayerNorm(self.width)
        self.evidence = nn.Linear(self.width, len(diseases))

    def places(self, channels: Tensor) -> Tensor:
        """Features, as batch by row by column by channel."""
        features = self.trunk(channels.contiguous(memory_format=torch.channels_last))
        return functional.gelu(self.norm(features.permute(0, 2, 3, 1)))

    def reading(
        self, features: Tensor, scores: Tensor, maps: Tensor, lesions: Tensor | None
    ) -> Reading:
        logits = torch.stack([torch.zeros_like(scores), scores], -1)
        return Reading(
            features,
            {disease: logits[:, i] for i, disease in enumerate(self.diseases)},
            {disease: maps[..., i] for i, disease in enumerate(self.diseases)},
            lesions,
        )


class PoleDetector(SmallConvNeXt):
    """A few small lesions make an eye positive, so only the most suspect places count."""

    def __init__(self, backbone: str, pretrained: bool, diseases: Sequence[str]) -> None:
        super().__init__(backbone, pretrained, diseases)
        self.lesions = nn.Linear(self.width, len(LESIONS))
        nn.init.constant_(self.lesions.bias, -4)

    def read(self, image: Tensor) -> Reading:
        pixels, lit = _red_and_green(image)
        places = self.places(_local_contrast(pixels, lit, 8)[:, [0, 1, 1]])
        maps = self.evidence(places).float()
        scores = maps.flatten(1, 2).topk(_TOP_PLACES, dim=1).values.mean(1)
        attention = maps.flatten(1, 2).softmax(1).mean(2, keepdim=True)
        features = (attention * places.flatten(1, 2)).sum(1) + places.mean((1, 2))
        return self.reading(features, scores, maps, self.lesions(places))


class DiscDetector(SmallConvNeXt):
    """Glaucoma is in the shape of the whole disc, so all its places count."""

    def read(self, image: Tensor) -> Reading:
        pixels, lit = _red_and_green(image)
        # A round window: in the public crops, the border's colour alone gives the label away.
        steps = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device).square()
        window = lit * ((1 - (steps[:, None] + steps).sqrt()) * 10).clamp(0, 1)
        centred = pixels - _mean(pixels, window)
        standard = centred / (_mean(centred.square(), window) + 4).sqrt()
        detail = _local_contrast(pixels, lit, 4)[:, 1:]
        channels = torch.cat([standard, detail], 1) * window
        places = self.places(channels)
        if not self.training:
            # The mirror image is a second opinion, which steadies an eye's answers.
            places = (places + self.places(channels.flip(3)).flip(2)) / 2
        maps = self.evidence(places).float()
        return self.reading(places.mean((1, 2)), maps.mean((1, 2)), maps, None)


def with_matrices(network: SmallConvNeXt) -> SmallConvNeXt:
    """A copy whose 1×1 convolutions are matrix products, which ONNX Runtime can run in int8."""
    network = copy.deepcopy(network)
    for block in network.modules():
        if isinstance(block, ConvNeXtBlock) and block.use_conv_mlp:
            width = block.conv_dw.out_channels
            same = ConvNeXtBlock(width, conv_mlp=False)
            same.load_state_dict(
                {k: v.reshape(same.get_parameter(k).shape) for k, v in block.state_dict().items()}
            )
            block.norm, block.mlp, block.use_conv_mlp = same.norm, same.mlp, False
    return network


def _red_and_green(image: Tensor) -> tuple[Tensor, Tensor]:
    """The two channels that an Optos records, and where it records anything."""
    pixels = image.permute(0, 3, 1, 2)[:, :2].float()
    brightness = functional.avg_pool2d(pixels.sum(1, keepdim=True), 4)
    dark = (brightness < 0.15 * brightness.mean((2, 3), keepdim=True) + 4).float()
    return pixels, functional.interpolate(1 - functional.max_pool2d(dark, 3, 1, 1), scale_factor=4)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum((2, 3), keepdim=True) + 1
    return (values * weights).sum((2, 3), keepdim=True) / total


def _local_contrast(pixels: Tensor, lit: Tensor, cell: int) -> Tensor:
    """Each pixel against its surroundings, in units of the image's usual contrast."""
    sums = functional.avg_pool2d(torch.cat([pixels * lit, lit], 1), cell)
    for _ in range(2):
        sums = functional.avg_pool2d(sums, 3, 1, 1)
    around = sums[:, :2] / (sums[:, 2:] + 1e-4)
    around = functional.interpolate(around, scale_factor=cell, mode="bilinear")
    contrast = (pixels - around) / (around + 10) * lit
    contrast = contrast / (_mean(contrast.abs(), lit) + 0.004)
    return 4 * (contrast / 8).tanh()
