"""Small layers that all of CPMJA-Net's modules use."""

from torch import Tensor, nn
from torch.nn import functional

WIDTH = 32
"""Channels of every map in the decoder."""


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of each pixel."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def conv_norm(channels_in: int, channels: int = WIDTH, kernel: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(channels_in, channels, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(channels))


def resized(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[-2:], mode="bilinear")
