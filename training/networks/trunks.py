"""timm's backbones, as the small networks use them."""

import copy
from typing import Any, TypeVar

import timm
from timm.models.convnext import ConvNeXtBlock
from torch import nn

from app.screening.refusal import Refusal
from training.networks.depthwise import Depthwise
from training.recipes.schema import NetworkRecipe

Network = TypeVar("Network", bound=nn.Module)


def backbone(recipe: NetworkRecipe, **options: Any) -> Any:
    try:
        return timm.create_model(recipe.backbone, recipe.pretrained, **options)
    except RuntimeError as error:
        raise Refusal(
            "invalid_recipe", f"timm cannot build the backbone {recipe.backbone}: {error}"
        ) from error


def convnext_to_third_stage(recipe: NetworkRecipe) -> tuple[nn.Module, int]:
    """And the width of its features."""
    if "convnext" not in recipe.backbone:
        raise Refusal("invalid_recipe", f"The model {recipe.model} needs a ConvNeXt as backbone.")
    whole = backbone(recipe, drop_path_rate=0.05)
    for block in (each for each in whole.modules() if isinstance(each, ConvNeXtBlock)):
        block.conv_dw = Depthwise(block.conv_dw)
    return nn.Sequential(whole.stem, *whole.stages[:3]), whole.feature_info[2]["num_chs"]


def with_matrices(network: Network) -> Network:
    """A copy whose ConvNeXt blocks use matrix products, which ONNX Runtime can run in int8."""
    network = copy.deepcopy(network)
    for block in network.modules():
        if isinstance(block, ConvNeXtBlock) and block.use_conv_mlp:
            same = ConvNeXtBlock(len(block.conv_dw.weight), conv_mlp=False)
            same.load_state_dict(
                {k: v.reshape(same.get_parameter(k).shape) for k, v in block.state_dict().items()}
            )
            block.norm, block.mlp, block.use_conv_mlp = same.norm, same.mlp, False
    return network
