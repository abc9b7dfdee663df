"""Building blocks that several networks use."""

from collections import OrderedDict
from typing import Any

from torch import nn

from ..errors import UsageError
from .network import Blueprint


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


def vision_transformer(blueprint: Blueprint, name: str, blocks: int = 1) -> Any:
    """A plain ViT for the blueprint's input size, with a class token and at least `blocks`."""
    vit = blueprint.backbone(name, blueprint.inputs.input_size)
    plain = getattr(vit, "num_prefix_tokens", 0) == 1 and not getattr(vit, "no_embed_class", True)
    if not plain or len(vit.blocks) < blocks:
        raise UsageError(
            f"{name}: is not a plain ViT of {blocks} blocks or more, as"
            " vit_small_patch16_224.augreg_in21k_ft_in1k is."
        )
    return vit
