"""Any timm model on one window: the baseline that the papers' networks must beat."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from ..errors import UsageError
from .network import Blueprint, Network, Options
from .saliency import Explanation, grad_cam


class BaselineOptions(Options):
    backbone: str
    blocks: int | None = None
    """Keep only this many of a vision transformer's first blocks."""


class _NoClasses(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features[:, :0]


class Baseline(Network):
    options_type = BaselineOptions
    recipe: ClassVar[dict[str, Any]] = {
        "input_size": 224,
        "optimizer": "adamw",
        "rates": {"new": 1e-3, "pretrained": 1e-4},
        "weight_decay": 0.01,
        "schedule": "cosine",
        "warmup": 0.05,
        "batch_size": 32,
        "epochs": 20,
    }
    compact: ClassVar[dict[str, Any]] = {"input_size": 96}

    def __init__(self, blueprint: Blueprint, options: BaselineOptions) -> None:
        super().__init__(blueprint, options)
        self.backbone = blueprint.backbone(options.backbone, blueprint.inputs.input_size)
        if options.blocks:
            self.backbone.blocks = self.backbone.blocks[: options.blocks]
        width = self.backbone.head_hidden_size
        self.head = nn.Linear(width, blueprint.classes) if blueprint.classes else _NoClasses()

    def embed(self, views: Sequence[Tensor]) -> Tensor:
        features: Tensor = self.backbone(self.standardise(views[0]))
        return features

    def rate_group(self, parameter: str) -> str:
        return "pretrained" if parameter.startswith("backbone") else "new"

    def explain(self, views: Sequence[Tensor], class_index: int) -> list[Explanation]:
        features = self.backbone.forward_features(self.standardise(views[0]))
        if features.shape[1] != self.backbone.num_features:
            raise UsageError("Of the timm baselines, only convolutional ones can be explained.")
        score = self.head(self.backbone.forward_head(features))[0, class_index]
        return [Explanation("Grad-CAM", 0, grad_cam(score, features))]
