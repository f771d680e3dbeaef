"""The papers' networks: a timm backbone on the whole image, under a linear head."""

import torch
from torch import Tensor, nn

from training.networks.detector import Detector, Reading
from training.networks.trunks import backbone
from training.recipes.schema import POOR, NetworkRecipe


class WholeImageNetwork(Detector):
    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__(recipe.outputs)
        # Swin fixes its windows when it is built.
        size = {"img_size": (recipe.view.height, recipe.view.width)}
        self.encoder = backbone(recipe, num_classes=0, **size if "swin" in recipe.backbone else {})
        self.width = self.encoder.head_hidden_size

    @property
    def trunk(self) -> nn.Module:  # type: ignore[override]
        return self.get_submodule("encoder")


class TrustDetector(WholeImageNetwork):
    """Equation 1 of Hu et al., MICCAI 2024."""

    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__(recipe)
        self.classifier = nn.Linear(self.width, sum(self.heads.values()))
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.zeros_(self.classifier.bias)
        config = self.encoder.pretrained_cfg
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(config[k])) for k in ("mean", "std"))

    def read(self, image: Tensor) -> Reading:
        features = self.encoder(((image.float() - self.mean) / self.std).permute(0, 3, 1, 2))
        logits = self.classifier(features).split(list(self.heads.values()), 1)
        return Reading(features, dict(zip(self.heads, logits, strict=True)))


class Dlifs(WholeImageNetwork):
    """Li et al., npj Digital Medicine 2020: pixels from 0 to 1, and one sigmoid for each head."""

    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__(recipe)
        self.is_gate, self.classifier = recipe.is_gate, nn.Linear(self.width, len(self.heads))

    def read(self, image: Tensor) -> Reading:
        features = self.encoder((image.float() / 255).permute(0, 3, 1, 2))
        return Reading(features, self.two_classes(self.classifier(features)))

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        answers = super().forward(image)
        return {POOR: answers[POOR][:, 1]} if self.is_gate else answers
