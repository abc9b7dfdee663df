"""Starting weights under which MA-DenseNet's new modules pass on the pretrained function.

From a random stem and fusion, the pretrained trunk would see noise, and a CPU could not afford the
training that repairs this. From here, the network is the backbone on the middle window, plus a
faint trace of the other two.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..layers import ConvNormRelu
from .attention import GROUPS

_INTERACTION_SHARE = 0.02
_FUSION_SHARE = 0.05
# Identities are stored this many times too large, and their normalisation divides again. An
# optimiser's steps then move these wide, sensitive convolutions that much less.
_STEM_GAIN, _PYRAMID_GAIN = 4.0, 32.0
_HEADROOM = 4.0  # deviations by which signed features are lifted clear of a ReLU


@torch.no_grad()
def stem_like(conv: Any, norm: nn.Module) -> list[ConvNormRelu]:
    """Three 3×3 layers that compute exactly a 7×7 stride-2 convolution, its norm and a ReLU.

    The first copies each 3×3 neighbourhood into 27 channels, and its negative into 27 more, so
    that ReLU loses nothing. Three by three such neighbourhoods, two pixels apart, span 7×7.
    """
    gather, convolve, keep = ConvNormRelu(3, 64, stride=2), *(ConvNormRelu(64, 64) for _ in "ab")
    copies = torch.eye(27).view(27, 3, 3, 3)
    gather.conv.weight[:54] = torch.cat([copies, -copies])
    _scale_and_shift(gather.norm, 1)

    places = [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (2, 1), (2, 2)]  # neighbour, offset within
    kernel = torch.zeros(64, 3, 3, 3, 3, 3)
    for y, (row, dy) in enumerate(places):
        for x, (column, dx) in enumerate(places):
            kernel[:, :, dy, dx, row, column] = conv.weight[:, :, y, x]
    kernel = kernel.flatten(1, 3)
    convolve.conv.weight.zero_()[:, :54] = torch.cat([kernel, -kernel], 1)
    convolve.norm.load_state_dict(norm.state_dict())

    nn.init.dirac_(keep.conv.weight).mul_(_STEM_GAIN)
    _scale_and_shift(keep.norm, _STEM_GAIN)
    return [gather, convolve, keep]


@torch.no_grad()
def quieten_interaction(interaction: Any) -> None:
    """Let each scale go on with nearly its own features."""
    interaction.shares.fill_(_INTERACTION_SHARE)
    for attention, selection in zip(interaction.attend, interaction.select, strict=True):
        attention.gate[0].weight.mul_(0.1)
        attention.gate[0].bias.fill_(-3)
        selection.weights[-2].bias.copy_(torch.tensor([-1.5, 1.5]))


@torch.no_grad()
def pass_middle_scale(fusion: Any, readers: list[nn.BatchNorm2d]) -> None:
    """Make the fusion hand on the middle scale.

    A DenseNet's features are signed here, and the fusion ends in ReLU. They are therefore lifted,
    and `readers`, the norms that take them as their first channels, subtract the lift again.
    """
    channels = fusion.norm.num_features
    lift = torch.zeros(channels)
    if readers:
        mean, variance = _running(readers[0])
        lift = _HEADROOM * variance[:channels].sqrt() - mean[:channels]
    for reader in readers:
        _running(reader)[0][:channels] += lift

    for layer in (*(attention.score for attention in fusion.grouped), fusion.channel.excite):
        layer.weight.zero_()
        layer.bias.zero_()
    shares = torch.tensor([[_FUSION_SHARE, 1, _FUSION_SHARE]])
    fusion.reduce.conv.weight.copy_(torch.kron(shares, torch.eye(channels))[..., None, None])
    _scale_and_shift(fusion.reduce.norm, 1 / GROUPS / 2, lift)  # undoes the two idle attentions
    nn.init.dirac_(fusion.point.weight).mul_(_PYRAMID_GAIN)
    fusion.near.weight.zero_()
    fusion.far.weight.zero_()
    _scale_and_shift(fusion.norm, _PYRAMID_GAIN)


def _scale_and_shift(norm: nn.BatchNorm2d, divisor: float, shift: Tensor | float = 0) -> None:
    _running(norm)[1].fill_(divisor**2 - norm.eps)
    norm.bias.add_(shift)


def _running(norm: Any) -> tuple[Tensor, Tensor]:
    return norm.running_mean, norm.running_var
