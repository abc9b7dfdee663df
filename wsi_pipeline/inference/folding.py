"""A network rewritten for a GPU, where a DenseNet's time goes into moving features about.

As trained, each dense layer copies all earlier features, normalises them and applies ReLU, in
three passes. Here they stay in one buffer, and one pass is left.
"""

from copy import deepcopy
from typing import Any, TypeVar

import torch
from timm.models.densenet import DenseBlock
from torch import Tensor, nn
from torch.nn import functional

from ..models.layers import ConvNormRelu

Module = TypeVar("Module", bound=nn.Module)

_BEYOND_REACH = 1e4  # no feature is this large, or half precision would be of no use


def folded(network: Module, dtype: torch.dtype) -> Module:
    """A copy for inference that computes the same, with its folded layers in `dtype`."""
    copy = deepcopy(network)
    with torch.no_grad():
        for parent in list(copy.modules()):
            for name, child in parent.named_children():
                if isinstance(child, DenseBlock):
                    setattr(parent, name, _DenseBlock(child).to(dtype))
                elif isinstance(child, ConvNormRelu):
                    setattr(parent, name, _ConvRelu(child).to(dtype))
    return copy.requires_grad_(False)


def _affine(norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - scale * norm.running_mean


class _ConvRelu(nn.Module):
    def __init__(self, layer: ConvNormRelu) -> None:
        super().__init__()
        scale, shift = _affine(layer.norm)
        self.weight = nn.Parameter(layer.conv.weight * scale.view(-1, 1, 1, 1))
        self.bias = nn.Parameter(shift)
        self.geometry: Any = layer.conv.stride, layer.conv.padding, layer.conv.dilation, 1

    def forward(self, features: Tensor) -> Tensor:
        arguments: Any = features.to(self.weight.dtype), self.weight, self.bias, *self.geometry
        if features.is_cuda:
            return torch.cudnn_convolution_relu(*arguments)
        return functional.conv2d(*arguments).relu_()


class _DenseLayer(nn.Module):
    """relu(a·x + b) is a·x + b with x clamped at −b/a, so a and b move into the 1×1 convolution."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        scale, shift = _affine(layer.norm1)
        dead = shift <= -_BEYOND_REACH * scale.abs()
        scale, shift = scale * ~dead, shift * ~dead
        knee = -shift / scale
        self.low = nn.Parameter(knee.where(scale > 0, -torch.inf))
        self.high = nn.Parameter(knee.where(scale < 0, torch.inf))
        after_scale, after_shift = _affine(layer.norm2)
        weight = layer.conv1.weight.flatten(1) * after_scale[:, None]
        self.weight = nn.Parameter(weight * scale)
        self.bias = nn.Parameter(weight @ shift + after_shift)
        self.grow = layer.conv2

    def forward(self, buffer: Tensor) -> None:
        """Add this layer's features to an N×H×W×C buffer."""
        known = len(self.low)
        clamped = buffer.flatten(0, 2)[:, :known].clamp(self.low, self.high)
        narrowed = torch._addmm_activation(self.bias, clamped, self.weight.T)  # with ReLU
        grown = self.grow(narrowed.unflatten(0, buffer.shape[:3]).permute(0, 3, 1, 2))
        buffer[..., known : known + grown.shape[1]] = grown.permute(0, 2, 3, 1)


class _DenseBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_DenseLayer(layer) for layer in block.values())
        *_, last = block.values()
        self.channels = last.conv1.in_channels + last.conv2.out_channels

    def forward(self, features: Tensor) -> Tensor:
        count, known, height, width = features.shape
        buffer = next(self.parameters()).new_empty(count, height, width, self.channels)
        buffer[..., :known] = features.permute(0, 2, 3, 1)
        for layer in self.layers:
            layer(buffer)
        return buffer.permute(0, 3, 1, 2)
