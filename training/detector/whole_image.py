"""The papers' networks: a timm backbone on the whole image, under a linear head."""

from collections.abc import Mapping
from typing import Any

import timm
import torch
from torch import Tensor, nn

from app.screening.refusal import Refusal
from training.detector.objective import Detector, Reading
from training.recipes.schema import PaperRecipe


class WholeImageNetwork(Detector):
    def __init__(self, recipe: PaperRecipe, outputs: int) -> None:
        super().__init__()
        # Swin fixes its windows when it is built.
        size = {"img_size": (recipe.view.height, recipe.view.width)}
        options: dict[str, Any] = size if "swin" in recipe.backbone else {}
        try:
            encoder: Any = timm.create_model(
                recipe.backbone, recipe.pretrained, num_classes=0, **options
            )
        except RuntimeError as error:
            raise Refusal(
                "invalid_recipe", f"timm cannot build the backbone {recipe.backbone}: {error}"
            ) from error
        self.encoder, self.width = encoder, encoder.head_hidden_size
        self.classifier = nn.Linear(self.width, outputs)


class TrustDetector(WholeImageNetwork):
    """Equation 1 of Hu et al., MICCAI 2024. `classes` counts each disease's."""

    def __init__(self, recipe: PaperRecipe, classes: Mapping[str, int]) -> None:
        super().__init__(recipe, sum(classes.values()))
        self.classes = dict(classes)
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.zeros_(self.classifier.bias)
        config = self.encoder.pretrained_cfg
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(config[k])) for k in ("mean", "std"))

    def read(self, image: Tensor) -> Reading:
        features = self.encoder(((image.float() - self.mean) / self.std).permute(0, 3, 1, 2))
        logits = self.classifier(features).split(list(self.classes.values()), 1)
        return Reading(features, dict(zip(self.classes, logits, strict=True)))


class Dlifs(WholeImageNetwork):
    """Li et al., npj Digital Medicine 2020: pixels from 0 to 1, and one sigmoid for each name."""

    def __init__(self, recipe: PaperRecipe, names: list[str]) -> None:
        super().__init__(recipe, len(names))
        self.names = names

    def read(self, image: Tensor) -> Reading:
        features = self.encoder((image.float() / 255).permute(0, 3, 1, 2))
        scores = self.classifier(features)
        # The softmax of (0, z) is the sigmoid of z.
        logits = torch.stack([torch.zeros_like(scores), scores], -1)
        return Reading(features, {name: logits[:, i] for i, name in enumerate(self.names)})
