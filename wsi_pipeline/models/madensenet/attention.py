"""The two places where MA-DenseNet's scales meet: information interaction and feature fusion."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..layers import ConvNormRelu

GROUPS = 8


class SpatialAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(2, 1, 3, padding=1), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        summary = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        return torch.relu(features * (1 + self.gate(summary)))


class ScaleSelection(nn.Module):
    """Blends two maps with weights that are chosen pixel by pixel and sum to one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(
            nn.Conv2d(2 * channels, channels, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels // 2, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels // 2, 2, 3, padding=1),
            nn.Softmax(dim=1),
        )

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        weights: Tensor = self.weights(torch.cat([first, second], 1))
        return weights[:, :1] * first + weights[:, 1:] * second


class Interaction(nn.Module):
    """The middle scale takes in the two others, and they take back what they select from it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attend = nn.ModuleList(SpatialAttention() for _ in range(2))
        self.select = nn.ModuleList(ScaleSelection(channels) for _ in range(2))
        self.shares = nn.Parameter(torch.full((2,), 0.5))  # the paper's a and b

    def forward(self, scales: Sequence[Tensor]) -> list[Tensor]:
        small, large = self.attend[0](scales[0]), self.attend[1](scales[2])
        middle = scales[1] + self.shares[0] * small + self.shares[1] * large
        return [self.select[0](middle, small), middle, self.select[1](middle, large)]


class GroupedAttention(nn.Module):
    """Groups of neighbouring channels compete for each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.score = nn.Conv2d(channels, GROUPS, 3, padding=1, groups=GROUPS)

    def forward(self, features: Tensor) -> Tensor:
        weights: Tensor = self.score(features).softmax(1)
        groups: Tensor = features.unflatten(1, (GROUPS, -1))
        return (groups * weights.unsqueeze(2)).flatten(1, 2)


class ChannelAttention(nn.Module):
    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // reduction)
        self.excite = nn.Linear(channels // reduction, channels)

    def forward(self, features: Tensor) -> Tensor:
        pooled = torch.stack([features.mean((2, 3)), features.amax((2, 3))])
        gate: Tensor = self.excite(self.squeeze(pooled).relu()).sum(0).sigmoid()
        return features * gate[..., None, None]


class Fusion(nn.Module):
    """Three maps to one: grouped attention, channel attention, a reduction and a pyramid."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.grouped = nn.ModuleList(GroupedAttention(channels) for _ in range(3))
        self.channel = ChannelAttention(3 * channels)
        self.reduce = ConvNormRelu(3 * channels, channels, kernel=1)
        self.point = nn.Conv2d(channels, channels, 1, bias=False)
        self.near = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.far = nn.Conv2d(channels, channels, 3, padding=2, dilation=2, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, scales: Sequence[Tensor]) -> Tensor:
        attended = [attend(scale) for attend, scale in zip(self.grouped, scales, strict=True)]
        reduced = self.reduce(self.channel(torch.cat(attended, 1)))
        return torch.relu(self.norm(self.point(reduced) + self.near(reduced) + self.far(reduced)))
