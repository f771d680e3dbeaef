"""The shipped detectors, after TrustDetector (Hu et al., MICCAI 2024).

They differ from the paper in using a small ConvNeXt up to its third stage, in seeing a view that
is registered on the disc and fovea, and in normalising away each camera's colour and contrast.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.networks.detector import Detector, Reading
from training.networks.trunks import convnext_to_third_stage
from training.recipes.schema import LESIONS, PLACE, NetworkRecipe

_ENOUGH_PLACES = 6
"""So many places with the same evidence give the whole view that evidence."""


class _WholeView(nn.Module):
    """Evidence for every place at once, for what is diffuse and has no one suspect place."""

    def __init__(self, width: int, heads: list[bool]) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(width, momentum=0.02, affine=False)
        self.weight = nn.Parameter(torch.zeros(len(heads), width))
        self.used = nn.Buffer(torch.tensor(heads).float(), persistent=False)

    def forward(self, places: Tensor) -> Tensor:
        mean: Tensor = self.norm(places.permute(0, 3, 1, 2)).mean((2, 3))
        return (functional.linear(mean, self.weight) * self.used)[:, None, None]


class RegisteredDetector(Detector):
    """Evidence at each place of the view, pooled into a score for each head."""

    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__(recipe.outputs)
        self.mirror, self.shading = recipe.mirror, recipe.shading
        self.trunk, self.width = convnext_to_third_stage(recipe)
        self.norm = nn.LayerNorm(self.width)
        count = len(self.heads)
        self.evidence = nn.Linear(self.width, count)
        self.lesions = nn.Linear(self.width, len(LESIONS)) if recipe.places else None
        if self.lesions:
            nn.init.constant_(self.lesions.bias, -5)
        wide = [head in recipe.whole_view for head in self.heads]
        self.whole_view = _WholeView(self.width, wide) if any(wide) else None
        # Set by calibration.
        self.slope, self.offset = nn.Buffer(torch.ones(count)), nn.Buffer(torch.zeros(count))

    def channels(self, pixels: Tensor, lit: Tensor) -> Tensor:
        raise NotImplementedError

    def pool(self, maps: Tensor) -> Tensor:
        """From batch by place by head, to batch by head."""
        raise NotImplementedError

    def read(self, image: Tensor) -> Reading:
        channels = self.channels(*_red_and_green(image))
        places = self._places(channels)
        if self.mirror and not self.training:
            places = (places + self._places(channels.flip(3)).flip(2)) / 2
        maps = self.evidence(places).float()
        if self.whole_view:
            maps = maps + self.whole_view(places)
        scores = self.pool(maps.flatten(1, 2)) * self.slope + self.offset
        attention = maps.flatten(1, 2).softmax(1).mean(2, keepdim=True)
        shown = maps * self.slope + self.offset
        return Reading(
            (attention * places.flatten(1, 2)).sum(1) + places.mean((1, 2)),
            self.two_classes(scores),
            {head: shown[..., index] for index, head in enumerate(self.heads)},
            self.lesions(places) if self.lesions else None,
        )

    def _places(self, channels: Tensor) -> Tensor:
        """Features, as batch by row by column by channel."""
        features = self.trunk(channels.contiguous(memory_format=torch.channels_last))
        return functional.gelu(self.norm(features.permute(0, 2, 3, 1)))


class PlaceDetector(RegisteredDetector):
    """A few small lesions make an eye positive, so the most suspect places count most.

    The pooling is soft: the answer does not jump when two places change rank.
    """

    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__(recipe)
        places = (recipe.view.width // PLACE) ** 2
        nn.init.constant_(self.evidence.bias, math.log(_ENOUGH_PLACES / places) - 0.5)

    def channels(self, pixels: Tensor, lit: Tensor) -> Tensor:
        contrast = _local_contrast(pixels, lit, 8)
        if not self.shading:
            return contrast[:, [0, 1, 1]]
        # Local contrast hides what is large and smooth, as a tumour is.
        light = pixels[:, :1] + pixels[:, 1:]
        shading = (2 * light / (_mean(light, lit) + 1) - 2).clamp(max=3) * lit
        return torch.cat([contrast, shading], 1)

    def pool(self, maps: Tensor) -> Tensor:
        return maps.logsumexp(1) - math.log(_ENOUGH_PLACES)


class TopPlacesDetector(PlaceDetector):
    """Only the most suspect places count. It is the pole detector in bundles of format 1."""

    def pool(self, maps: Tensor) -> Tensor:
        return maps.topk(_ENOUGH_PLACES, dim=1).values.mean(1)


class DiscDetector(RegisteredDetector):
    """Glaucoma is in the shape of the whole disc, so all its places count."""

    def channels(self, pixels: Tensor, lit: Tensor) -> Tensor:
        # A round window: in the public crops, the border's colour alone gives the label away.
        steps = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device).square()
        window = lit * ((1 - (steps[:, None] + steps).sqrt()) * 10).clamp(0, 1)
        centred = pixels - _mean(pixels, window)
        standard = centred / (_mean(centred.square(), window) + 4).sqrt()
        return torch.cat([standard, _local_contrast(pixels, lit, 4)[:, 1:]], 1) * window

    def pool(self, maps: Tensor) -> Tensor:
        return maps.mean(1)


def _red_and_green(image: Tensor) -> tuple[Tensor, Tensor]:
    """The two channels that an Optos records, and where it records anything."""
    pixels = image.permute(0, 3, 1, 2)[:, :2].contiguous().float()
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
