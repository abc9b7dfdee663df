"""AMFNet's two branches, their adaptive fusion and the multi-objective loss."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...errors import UsageError
from ..layers import vision_transformer
from ..network import Blueprint, Network, Options
from ..saliency import Explanation, attention_rollout, grad_cam, outputs_of
from .fabnet import fabnet
from .metric import kernel_metric, triplet_metric

_SMALLEST_INPUT = 64  # the last non-local block pools a map that is 32 times smaller by two


class AMFNetOptions(Options):
    vit: str = "vit_base_patch16_224.orig_in21k_ft_in1k"
    cnn: str = "densenet121.tv_in1k"
    non_local_reduction: PositiveInt = 2
    multi_objective: bool = True
    """Without it only the fused head has a loss, and all follows the CNN's rate."""
    metric: Literal["triplet", "kernel", "none"] = "triplet"
    towards: Literal["cnn", "vit"] | None = None
    """The branch that the metric draws the fused logits to: the CNN (triplet) or ViT (kernel)."""
    adaptive_fusion: bool = True
    rescale: bool = True
    """Multiply the fusion's softmax by its width, so that the head's input is not tiny."""


class AdaptiveFusion(nn.Module):
    def __init__(self, width: int, rescale: bool) -> None:
        super().__init__()
        self.gain = width if rescale else 1
        self.squeeze = nn.Linear(width, width // 16)
        self.excite = nn.Linear(width // 16, width)
        nn.init.zeros_(self.excite.weight)
        nn.init.zeros_(self.excite.bias)

    def weights(self, features: Tensor) -> Tensor:
        return torch.softmax(self.excite(self.squeeze(features).relu()), 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.gain * self.weights(features) * features


class AMFNet(Network):
    options_type = AMFNetOptions
    recipe: ClassVar[dict[str, Any]] = {
        "input_size": 224,
        "stain": "none",  # made for IHC, which an H&E target would distort
        "stain_augmentation": False,
        "mean": (0.5, 0.5, 0.5),
        "std": (0.5, 0.5, 0.5),
        "optimizer": "rmsprop",
        "rates": {"cnn": 1e-4, "vit": 1e-5},
        "schedule": "steps",
        "rate_steps": {0.5: {"cnn": 2e-5, "vit": 5e-6}, 0.75: {"cnn": 1e-6, "vit": 1e-6}},
        "batch_size": 16,
        "epochs": 100,
    }
    compact: ClassVar[dict[str, Any]] = {
        "input_size": 96,
        "options": {"vit": "vit_tiny_patch16_224.augreg_in21k_ft_in1k", "non_local_reduction": 8},
    }

    def __init__(self, blueprint: Blueprint, options: AMFNetOptions) -> None:
        super().__init__(blueprint, options)
        if blueprint.inputs.input_size < _SMALLEST_INPUT:
            raise UsageError(f"AMFNet needs an input size of at least {_SMALLEST_INPUT}.")
        self.options = options
        densenet = blueprint.backbone(options.cnn)
        self.cnn = fabnet(densenet, options.non_local_reduction)
        self.vit = vision_transformer(blueprint, options.vit)
        width = densenet.num_features + self.vit.num_features
        self.fusion = (
            AdaptiveFusion(width, options.rescale) if options.adaptive_fusion else nn.Identity()
        )
        self.head = nn.Linear(width, blueprint.classes)
        if options.multi_objective:
            self.cnn_head = nn.Linear(densenet.num_features, blueprint.classes)
            self.vit_head = nn.Linear(self.vit.num_features, blueprint.classes)

    def _branches(self, views: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        image = self.standardise(views[0])
        return self.cnn(image).mean((2, 3)), self.vit(image)

    def embed(self, views: Sequence[Tensor]) -> Tensor:
        fused: Tensor = self.fusion(torch.cat(self._branches(views), 1))
        return fused

    def loss(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        options = self.options
        if not options.multi_objective:
            return super().loss(views, labels)
        from_cnn, from_vit = self._branches(views)
        cnn, vit = self.cnn_head(from_cnn), self.vit_head(from_vit)
        fused = self.head(self.fusion(torch.cat([from_cnn, from_vit], 1)))
        loss = cross_entropy(cnn, labels) + 0.5 * cross_entropy(vit, labels)
        loss = loss + (0.2 if options.adaptive_fusion else 0.5) * cross_entropy(fused, labels)
        towards = options.towards or ("cnn" if options.metric == "triplet" else "vit")
        near, far = (cnn, vit) if towards == "cnn" else (vit, cnn)
        if options.metric == "triplet":
            loss = loss + 0.2 * triplet_metric(fused, near, far)
        elif options.metric == "kernel":
            loss = loss + 0.2 * kernel_metric(fused, near, far, labels)
        return loss

    def rate_group(self, parameter: str) -> str:
        return "vit" if self.options.multi_objective and parameter.startswith("vit") else "cnn"

    def explain(self, views: Sequence[Tensor], class_index: int) -> list[Explanation]:
        layers = [block.attn for block in self.vit.blocks]
        for layer in layers:
            layer.fused_attn = False  # the fused kernel never forms the attention matrix
        with outputs_of(self.cnn, *(layer.attn_drop for layer in layers)) as seen:
            score = self(views)[0, class_index]
        features, *attentions = seen
        return [
            Explanation("Grad-CAM", 0, grad_cam(score, features)),
            Explanation("attention rollout", 0, attention_rollout([a[0] for a in attentions])),
        ]
