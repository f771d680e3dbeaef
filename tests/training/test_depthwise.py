import copy

import pytest
import torch
from torch import nn

from training.networks.depthwise import Depthwise


@pytest.mark.parametrize(("precision", "tolerance"), [(None, 1e-5), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize("size", [(9, 14), (3, 3)])
def test_its_answer_and_gradients_are_torchs_own(size, precision, tolerance):
    torch.manual_seed(0)
    theirs = nn.Conv2d(5, 5, 7, padding=3, groups=5)
    image, weights = torch.randn(2, 3, 5, *size)

    def learn(layer):
        given = image.clone().requires_grad_()
        with torch.autocast("cpu", precision, enabled=bool(precision)):
            answer = layer(given)
        (answer * weights).sum().backward()
        return answer, given.grad, layer.weight.grad, layer.bias.grad

    for found, wanted in zip(learn(Depthwise(copy.deepcopy(theirs))), learn(theirs), strict=True):
        assert (found - wanted).abs().max() <= tolerance * wanted.abs().max()
