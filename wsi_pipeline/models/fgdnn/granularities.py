"""The U-Net whose decoder gives the coarse, medium and fine maps."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers import ConvNormRelu

FOLDS = {"coarse": 4, "medium": 2, "fine": 1}
"""By how much each map is smaller than the image along a side."""


def _stage(channels_in: int, channels: int) -> nn.Sequential:
    return nn.Sequential(ConvNormRelu(channels_in, channels), ConvNormRelu(channels, channels))


class Granularities(nn.Module):
    """Each map is a projection of one decoder stage, plus the image folded to its size."""

    def __init__(self, width: int, names: tuple[str, ...]) -> None:
        super().__init__()
        down = [width * factor for factor in (1, 2, 4, 8, 8)]
        up = [width * factor for factor in (8, 4, 2, 1, 1)]
        self.encoder = nn.ModuleList(_stage(a, b) for a, b in pairwise([3, *down]))
        depth = 2 + list(FOLDS).index(names[-1])  # no further than the finest map that is used
        self.decoder = nn.ModuleList(_stage(up[n] + down[-2 - n], up[n + 1]) for n in range(depth))
        widths = dict(zip(FOLDS, up[2:], strict=True))
        taps = {name: nn.Conv2d(widths[name], 3 * FOLDS[name] ** 2, 1) for name in names}
        for tap in taps.values():
            nn.init.normal_(tap.weight, std=0.01)
            nn.init.zeros_(tap.get_parameter("bias"))
        self.taps = nn.ModuleDict(taps)

    def forward(self, image: Tensor) -> list[Tensor]:
        skips = [self.encoder[0](image)]
        for stage in self.encoder[1:]:
            skips.append(stage(functional.max_pool2d(skips[-1], 2)))
        decoded = [skips.pop()]
        for stage in self.decoder:
            enlarged = functional.interpolate(decoded[-1], scale_factor=2.0, mode="bilinear")
            decoded.append(stage(torch.cat([enlarged, skips.pop()], 1)))
        stages = dict(zip(FOLDS, decoded[2:], strict=False))
        return [
            tap(stages[name]) + functional.pixel_unshuffle(image, FOLDS[name])
            for name, tap in self.taps.items()
        ]
