"""Cascade fusion and joint attention: pixels are gathered into 16 nodes, and get them back."""

import torch
from torch import Tensor, nn

from ..layers import ConvNormRelu
from .blocks import WIDTH, ChannelNorm, resized

NODES = 16
"""Also the number of channels in a node."""
_BINS = 6  # along a side; the middle 4×4 are the nodes' anchors


def assignment(keys: Tensor, gate: Tensor) -> Tensor:
    """N×nodes×pixels: how much each pixel belongs to each node."""
    rows, columns = (_middle_bins(int(length), keys) for length in keys.shape[2:])
    anchors = (rows @ (keys * gate) @ columns.T).flatten(2)
    return (anchors.transpose(1, 2) @ keys.flatten(2)).softmax(1)


def _middle_bins(length: int, like: Tensor) -> Tensor:
    """Adaptive average pooling as a matrix: ONNX has no operator for bins of unequal size."""
    places = torch.arange(length, device=like.device)
    bins = torch.arange(1, _BINS - 1, device=like.device)[:, None]
    inside = ((places + 1) * _BINS > bins * length) & (places * _BINS < (bins + 1) * length)
    weights = inside.to(like.dtype)
    return weights / weights.sum(1, keepdim=True)


class Gate(nn.Sequential):
    """The first channel of a softmax over its layers' output."""

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return scores.softmax(1)[:, :1]


class _NodeAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.key, self.value = (nn.Conv2d(WIDTH, NODES, 1) for _ in range(2))
        self.project = nn.Conv2d(NODES, WIDTH, 1)

    def forward(self, features: Tensor, gate: Tensor) -> Tensor:
        values, belonging = self.value(features), assignment(self.key(features), gate)
        # A mean and not a sum, which would grow with the thousands of pixels.
        weights = belonging / (belonging.sum(2, keepdim=True) + 1e-6)
        nodes = values.flatten(2) @ weights.transpose(1, 2)
        returned: Tensor = self.project((nodes @ belonging).reshape(values.shape))
        return features + returned


class CascadeFusion(nn.Module):
    """The two finest stages, each attending under a gate that they share."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(ChannelNorm(WIDTH) for _ in range(2))
        self.gate = Gate(nn.Conv2d(2 * WIDTH, WIDTH, 3, padding=1), nn.Conv2d(WIDTH, NODES, 1))
        self.attend = nn.ModuleList(_NodeAttention() for _ in range(2))
        self.merge = ConvNormRelu(2 * WIDTH, WIDTH)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        stages = [self.norms[0](first), self.norms[1](resized(second, first))]
        gate = self.gate(torch.cat(stages, 1))
        attended = [attend(stage, gate) for attend, stage in zip(self.attend, stages, strict=True)]
        merged: Tensor = self.merge(torch.cat(attended, 1))
        return merged


class GraphConvolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.across_nodes = nn.Linear(NODES, NODES)
        self.across_channels = nn.Conv1d(NODES, NODES, 1, bias=False)

    def forward(self, nodes: Tensor) -> Tensor:
        return torch.relu(self.across_channels(self.across_nodes(nodes) - nodes))


class JointAttention(nn.Module):
    """The decoder's features, refined through a graph whose nodes the fine detail chooses."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = Gate(nn.Conv2d(WIDTH, WIDTH, 1))
        self.query, self.key = (nn.Conv2d(WIDTH, NODES, 1) for _ in range(2))
        self.graph = GraphConvolution()
        self.project = nn.Conv2d(NODES, WIDTH, 1, bias=False)
        nn.init.zeros_(self.project.weight)  # the nodes are sums over many pixels, and large

    def forward(self, decoded: Tensor, detail: Tensor) -> Tensor:
        queries, belonging = self.query(decoded), assignment(self.key(decoded), self.gate(detail))
        nodes = self.graph(queries.flatten(2) @ belonging.transpose(1, 2))
        returned: Tensor = self.project((nodes @ belonging).reshape(queries.shape))
        return decoded + returned
