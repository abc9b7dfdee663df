"""The progressive decoder: each stage attends under the mask that the one before predicted."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers import ConvNormRelu
from .blocks import WIDTH, ChannelNorm, conv_norm, resized

_HEAD_WIDTH = 16


def _pointwise_then_depthwise(channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(WIDTH, channels, 1), nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
    )


class MaskedAttention(nn.Module):
    """Attention between channels, judged on the pixels under a mask; then a gated feed-forward."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.feed_norm = ChannelNorm(WIDTH), ChannelNorm(WIDTH)
        self.query_key_value = _pointwise_then_depthwise(3 * WIDTH)
        self.temperature = nn.Parameter(torch.ones(WIDTH // _HEAD_WIDTH, 1, 1))
        self.softmax = nn.Softmax(-1)
        self.project = nn.Conv2d(WIDTH, WIDTH, 1)
        self.expand = _pointwise_then_depthwise(8 * WIDTH)
        self.contract = nn.Conv2d(4 * WIDTH, WIDTH, 1)

    def forward(self, features: Tensor, mask: Tensor | float = 1.0) -> Tensor:
        def by_head(planes: Tensor) -> Tensor:
            return planes.reshape(planes.shape[0], WIDTH // _HEAD_WIDTH, _HEAD_WIDTH, -1)

        queries, keys, values = self.query_key_value(self.norm(features)).split(WIDTH, 1)
        queries, keys = (functional.normalize(by_head(x * mask), dim=3) for x in (queries, keys))
        weights = self.softmax(self.temperature * (queries @ keys.transpose(2, 3)))
        features = features + self.project((weights @ by_head(values)).reshape(features.shape))
        gates, signals = self.expand(self.feed_norm(features)).split(4 * WIDTH, 1)
        fed: Tensor = self.contract(functional.gelu(gates) * signals)
        return torch.add(features, fed)


class MultiTaskAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.foreground, self.background, self.whole = (MaskedAttention() for _ in range(3))
        self.merge = nn.Conv2d(3 * WIDTH, WIDTH, 3, padding=1)

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        mask = resized(logits.detach().sigmoid(), features)
        units = self.foreground(features, mask), self.background(features, 1 - mask)
        merged: Tensor = self.merge(torch.cat([*units, self.whole(features)], 1))
        return merged


class _WithoutAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolve = ConvNormRelu(WIDTH, WIDTH)

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        convolved: Tensor = self.convolve(features)
        return convolved


class ProgressiveDecoder(nn.Module):
    def __init__(self, attention: bool) -> None:
        super().__init__()
        self.integrate = nn.Sequential(
            conv_norm(3 * WIDTH), conv_norm(WIDTH, 2 * WIDTH, 5), conv_norm(2 * WIDTH)
        )
        self.mask_heads = nn.ModuleList(nn.Conv2d(WIDTH, 1, 3, padding=1) for _ in range(3))
        self.attend = nn.ModuleList(
            MultiTaskAttention() if attention else _WithoutAttention() for _ in range(3)
        )
        self.fourth_to_third, self.fourth_to_second, self.third_to_second = (
            conv_norm(WIDTH) for _ in range(3)
        )
        self.narrow = nn.ModuleList([conv_norm(2 * WIDTH), conv_norm(3 * WIDTH)])

    def forward(self, second: Tensor, third: Tensor, fourth: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Features at the second stage's size, and the logits of the masks P5, P4 and P3."""
        raised = resized(fourth, third)
        integrated = self.integrate(torch.cat([resized(second, third), third, raised], 1))
        middle = torch.cat([third * self.fourth_to_third(raised), raised], 1)
        gated = second * self.third_to_second(resized(third, second))
        gated = gated * self.fourth_to_second(resized(fourth, second))
        fine = torch.cat([gated, resized(middle, second)], 1)

        masks = [self.mask_heads[0](integrated)]
        decoded = self.attend[0](fourth, masks[0])
        for step, skip in enumerate((middle, fine), 1):
            masks.append(self.mask_heads[step](decoded))
            coarser = resized(decoded, skip)
            decoded = self.attend[step](self.narrow[step - 1](skip) * coarser + coarser, masks[-1])
        return decoded, masks
