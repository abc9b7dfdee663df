"""MA-DenseNet as one backbone's layers, cut in three: before, between and after the meetings."""

from collections import OrderedDict
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from ...errors import UsageError
from ..layers import pool_first
from ..network import Blueprint, Network, Options
from ..saliency import Explanation, grad_cam, outputs_of
from . import warm_start
from .attention import Fusion, Interaction

Layers = list[tuple[str, nn.Module]]
_STEM_CHANNELS = 64


class MADenseNetOptions(Options):
    backbone: str = "densenet201.tv_in1k"
    """A timm DenseNet, ResNet or SE-ResNet with a 7×7 stem."""
    layout: Literal["deep", "shallow"] = "deep"
    stem: Literal["3x3", "7x7"] = "3x3"
    interaction: bool = True
    fusion: bool = True
    """Without it, three whole trunks run and their pooled features are concatenated."""


class MADenseNet(Network):
    scales = 3
    options_type = MADenseNetOptions
    recipe: ClassVar[dict[str, Any]] = {
        "sizes": (256, 512, 768),
        "input_size": 224,
        "optimizer": "sgd",
        "rates": {"new": 0.01, "pretrained": 0.001},
        "weight_decay": 3e-4,
        "schedule": "plateau",
        "batch_size": 32,
        "epochs": 60,
    }
    compact: ClassVar[dict[str, Any]] = {
        "input_size": 128,
        "options": {"backbone": "densenet121.tv_in1k"},
    }

    def __init__(self, blueprint: Blueprint, options: MADenseNetOptions) -> None:
        super().__init__(blueprint, options)
        backbone = blueprint.backbone(options.backbone)
        stem, first_stage, later_stages, channels = _dissect(backbone, options)
        layers = [*stem, ("pool", nn.MaxPool2d(3, 2, 1)), *first_stage, *later_stages]
        if options.layout == "deep":
            interact_at, fuse_at = len(stem) + 1, len(layers) - len(later_stages)
        else:
            interact_at, fuse_at, channels = 2, len(stem), _STEM_CHANNELS
        if not options.fusion:
            fuse_at = len(layers)

        self.stems = nn.ModuleList(_chain(layers[:interact_at]) for _ in range(3))
        self.interaction = Interaction(_STEM_CHANNELS) if options.interaction else None
        self.branches = nn.ModuleList(_chain(layers[interact_at:fuse_at]) for _ in range(3))
        self.fusion = Fusion(channels) if options.fusion else None
        self.trunk = _chain(layers[fuse_at:])
        self.head = nn.Linear(backbone.num_features * (1 if self.fusion else 3), blueprint.classes)

        if self.interaction:
            warm_start.quieten_interaction(self.interaction)
        if self.fusion:
            warm_start.pass_middle_scale(self.fusion, _readers_of_signed_input(self.trunk))

    def embed(self, views: Sequence[Tensor]) -> Tensor:
        scales = [stem(self.standardise(v)) for stem, v in zip(self.stems, views, strict=True)]
        if self.interaction:
            scales = self.interaction(scales)
        scales = [branch(scale) for branch, scale in zip(self.branches, scales, strict=True)]
        features: Tensor = self.trunk(self.fusion(scales) if self.fusion else torch.cat(scales, 1))
        return features.mean((2, 3))

    def rate_group(self, parameter: str) -> str:
        return "new" if parameter.startswith(("interaction", "fusion", "head")) else "pretrained"

    def explain(self, views: Sequence[Tensor], class_index: int) -> list[Explanation]:
        interaction: Any = self.interaction
        gates = [attention.gate for attention in interaction.attend] if interaction else []
        with outputs_of(*gates, *self.branches, self.trunk) as seen:
            score = self(views)[0, class_index]
        *attention, small, middle, large, features = seen
        scales = {"small": small, "middle": middle, "large": large}
        return [
            Explanation("Grad-CAM", 1, grad_cam(score, features)),
            *(
                Explanation(f"Grad-CAM, {name} branch", view, grad_cam(score, branch))
                for view, (name, branch) in enumerate(scales.items())
            ),
            *(
                Explanation(
                    f"attention, share {interaction.shares[side]:.2f}", 2 * side, gate[0, 0]
                )
                for side, gate in enumerate(attention)
            ),
        ]


def _dissect(backbone: Any, options: MADenseNetOptions) -> tuple[Layers, Layers, Layers, int]:
    """The stem, the first stage, the later stages, and the width of the first stage's output."""
    layers: Layers = list(getattr(backbone, "features", backbone).named_children())
    names = [name for name, _ in layers]
    if names[:3] == ["conv0", "norm0", "pool0"]:
        stages = [(n, pool_first(m) if n.startswith("transition") else m) for n, m in layers[3:]]
        stem, cut, channels = layers[:2], 2, backbone.features.transition1.conv.out_channels
    elif names[:4] == ["conv1", "bn1", "act1", "maxpool"]:
        stem, stages = layers[:3], layers[4:8]
        cut, channels = 1, backbone.feature_info[1]["num_chs"]
    else:
        stem = []
    if not stem or next(stem[0][1].parameters()).shape != (_STEM_CHANNELS, 3, 7, 7):
        raise UsageError(
            f"{options.backbone}: MA-DenseNet needs a DenseNet or ResNet with a 7×7 stem of 64"
            " channels, such as densenet169.tv_in1k, resnet50.a1_in1k or seresnet50.a1_in1k."
        )
    if options.stem == "3x3":
        three = warm_start.stem_like(stem[0][1], stem[1][1])
        stem = [(f"stem{number}", layer) for number, layer in enumerate(three, 1)]
    return stem, stages[:cut], stages[cut:], channels


def _chain(layers: Layers) -> nn.Sequential:
    return nn.Sequential(OrderedDict(deepcopy(layers)))


def _readers_of_signed_input(trunk: Any) -> list[nn.BatchNorm2d]:
    """Only a DenseNet's transition gives signed features; the other cuts follow a ReLU."""
    if next(trunk.named_children())[0] != "denseblock2":
        return []
    return [*(layer.norm1 for layer in trunk.denseblock2.values()), trunk.transition2.norm]
