"""DLIFS's heatmaps: the gradient of a network's output with respect to the image."""

import cv2
import numpy as np
import torch
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file

from app.imaging.views import Pixels, View
from app.inference.bundle import Bundle
from app.inference.manifest import DetectorSpec
from app.screening.refusal import Refusal
from training.networks.whole_image import Dlifs
from training.recipes.schema import POOR, NetworkRecipe
from training.train.bundle import weights_file

_SMOOTHING = 1 / 80
"""Of the view's width. Single pixels' gradients are speckle."""


def load_dlifs(bundle: Bundle, name: str) -> tuple[Dlifs, View]:
    """The network of DLIFS's recipe that answers for `name`, which is `poor` or a disease."""
    for spec in bundle.manifest.networks:
        names = list(spec.diseases) if isinstance(spec, DetectorSpec) else [POOR]
        # A manifest of format 1 calls the model `kind`.
        keys = {"model": spec.recipe.get("kind"), **spec.recipe, "pretrained": False}
        if keys["model"] == "dlifs" and name in names:
            recipe = NetworkRecipe.model_validate({k: v for k, v in keys.items() if k != "kind"})
            network = Dlifs(recipe)
            network.load_state_dict(load_file(bundle.folder / weights_file(spec.file)))
            return network.eval().requires_grad_(False), recipe.view
    raise Refusal(
        "no_saliency",
        f"{bundle.folder} has no network for {name!r} that DLIFS's recipe trained. "
        "Train one with `retina-lab train dlifs`, and name its folder with --models.",
    )


def saliency(network: Dlifs, name: str, pixels: Pixels) -> tuple[float, NDArray[np.float32]]:
    """The probability, and each pixel's largest gradient over its channels."""
    image = torch.tensor(pixels[np.newaxis], dtype=torch.float32, requires_grad=True)
    logit = network.read(image).logits[name][0, 1]
    (gradient,) = torch.autograd.grad(logit, image)
    return float(logit.detach().sigmoid()), gradient[0].abs().amax(-1).numpy()


def side_by_side(pixels: Pixels, gradients: NDArray[np.float32]) -> Image.Image:
    """The view, and the view under its map. Each map is scaled to its own peak."""
    smooth = cv2.GaussianBlur(gradients, (0, 0), _SMOOTHING * pixels.shape[1])
    heat = colormaps["inferno"](smooth / (smooth.max() or 1), bytes=True)[..., :3]
    overlay = (0.35 * pixels + 0.65 * heat).astype(np.uint8)
    return Image.fromarray(np.hstack([pixels, overlay]))
