"""ConvNeXt's depthwise convolution, quicker to train on a CPU.

torch's own gradient of a large kernel takes a third of a step there. The same sum, written as a
convolution of each image with its own gradient, takes a tenth of that.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Depthwise(nn.Module):
    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, image: Tensor) -> Tensor:
        convolve: Any = _Learning.apply if self.training and image.is_cpu else _convolve
        return convolve(image, self.weight, self.bias)  # type: ignore[no-any-return]


def _convolve(image: Tensor, kernels: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.conv2d(image, kernels, bias, 1, kernels.shape[-1] // 2, 1, len(kernels))


class _Learning(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(image, kernels)
        return _convolve(image, kernels, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images, kernels = (each.to(gradient.dtype) for each in ctx.saved_tensors)
        margin = kernels.shape[-1] // 2
        total = torch.zeros_like(ctx.saved_tensors[1])
        for row in range(len(images)):
            image, own = images[row : row + 1], gradient[row, :, None]
            total += functional.conv2d(image, own, None, 1, margin, 1, len(kernels)).transpose(0, 1)
        return _convolve(gradient, kernels.flip(2, 3)), total, gradient.sum((0, 2, 3))
