"""Building blocks that several networks use."""

from collections import OrderedDict
from typing import Any

from torch import nn


class ConvNormRelu(nn.Sequential):
    """A size-preserving convolution, batch normalisation and ReLU."""

    conv: nn.Conv2d
    norm: nn.BatchNorm2d

    def __init__(self, channels_in: int, channels: int, kernel: int = 3, stride: int = 1) -> None:
        conv = nn.Conv2d(channels_in, channels, kernel, stride, kernel // 2, bias=False)
        super().__init__(
            OrderedDict(conv=conv, norm=nn.BatchNorm2d(channels), relu=nn.ReLU(inplace=True))
        )


def pool_first(transition: Any) -> nn.Sequential:
    """A DenseNet transition that pools before its 1×1 convolution: equal, at a quarter the cost."""
    return nn.Sequential(
        OrderedDict(norm=transition.norm, pool=transition.pool, conv=transition.conv)
    )
