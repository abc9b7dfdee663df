"""FABNet: a DenseNet with a fusion attention block after each transition and at its end."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...errors import UsageError
from ..layers import pool_first

_SQUEEZED = (16, 16, 21, 32)


class NonLocal(nn.Module):
    """Dot-product attention without a softmax. It starts as the identity."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        inner = channels // reduction
        self.query, self.key, self.value = (nn.Conv2d(channels, inner, 1) for _ in range(3))
        self.project = nn.Conv2d(inner, channels, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, features: Tensor) -> Tensor:
        queries = self.query(features)
        keys, values = (
            functional.max_pool2d(layer(features), 2).flatten(2) for layer in (self.key, self.value)
        )
        affinity = (keys / keys.shape[2]).transpose(1, 2) @ queries.flatten(2)
        gathered: Tensor = self.norm(self.project((values @ affinity).reshape(queries.shape)))
        return features + gathered


class FusionAttention(nn.Module):
    """The mean of squeeze-and-excitation and non-local attention."""

    def __init__(self, channels: int, squeezed: int, reduction: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, squeezed, bias=False)
        self.excite = nn.Linear(squeezed, channels, bias=False)
        self.non_local = NonLocal(channels, reduction)

    def forward(self, features: Tensor) -> Tensor:
        gate = torch.sigmoid(self.excite(self.squeeze(features.mean((2, 3))).relu()))
        attended: Tensor = features * gate[..., None, None] + self.non_local(features)
        return attended / 2


def fabnet(densenet: Any, reduction: int) -> nn.Sequential:
    if not hasattr(getattr(densenet, "features", None), "transition3"):
        raise UsageError("AMFNet's CNN must be a timm DenseNet, such as densenet121.tv_in1k.")
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    squeezed = iter(_SQUEEZED)
    for name, layer in densenet.features.named_children():
        layers[name] = layer
        if name.startswith("transition"):
            layers[name], channels = pool_first(layer), layer.conv.out_channels
        elif name == "norm5":
            layer.act, channels = nn.Identity(), layer.num_features
        else:
            continue
        layers[f"attention_{name}"] = FusionAttention(channels, next(squeezed), reduction)
    return nn.Sequential(layers)
