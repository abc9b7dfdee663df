"""CPMJA-Net's encoder, its three modules and its head."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ...errors import UsageError
from ..network import Blueprint, Network, Options
from ..saliency import Explanation, outputs_of
from .blocks import WIDTH, conv_norm, resized
from .decoder import ProgressiveDecoder
from .loss import boundary_weights, structure_loss
from .nodes import CascadeFusion, JointAttention

_STRIDES = [4, 8, 16, 32]
_STOCHASTIC_DEPTH = 0.1


class CPMJANetOptions(Options):
    backbone: str = "pvt_v2_b2.in1k"
    cascade_fusion: bool = True
    multi_task_attention: bool = True
    joint_attention: bool = True


class CPMJANet(Network):
    dense = True
    options_type = CPMJANetOptions
    recipe: ClassVar[dict[str, Any]] = {
        "input_size": 352,
        "mean": (0.485, 0.456, 0.406),
        "std": (0.229, 0.224, 0.225),
        "rotate": True,
        "optimizer": "adamw",
        "rates": {"new": 1e-4, "pretrained": 1e-4},
        "weight_decay": 1e-4,
        "schedule": "polynomial",
        "clip_value": 0.5,
        "batch_size": 4,
        "epochs": 100,
    }
    compact: ClassVar[dict[str, Any]] = {
        "input_size": 192,
        "options": {"backbone": "resnet18.a1_in1k"},
    }

    def __init__(self, blueprint: Blueprint, options: CPMJANetOptions) -> None:
        super().__init__(blueprint, options)
        if blueprint.classes != 2 or blueprint.inputs.input_size % _STRIDES[-1]:
            raise UsageError("CPMJA-Net needs two classes, and an input size divisible by 32.")
        self.backbone = _four_stages(blueprint, options.backbone)
        self.reduce = nn.ModuleList(
            conv_norm(channels, kernel=1) for channels in self.backbone.feature_info.channels()
        )
        self.cascade = CascadeFusion() if options.cascade_fusion else None
        self.decoder = ProgressiveDecoder(options.multi_task_attention)
        self.joint = JointAttention() if options.joint_attention else None
        self.head = nn.Conv2d(WIDTH, 1, 1)

    def _decode(self, view: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The encoder's stages; and the logits of the three masks, then the final ones."""
        stages = self.backbone(self.standardise(view))
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            stages = [stage.permute(0, 3, 1, 2) for stage in stages]
        first, *coarser = (reduce(s) for reduce, s in zip(self.reduce, stages, strict=True))
        decoded, masks = self.decoder(*coarser)
        detail = resized(self.cascade(first, coarser[0]) if self.cascade else first, decoded)
        joined = self.joint(decoded, detail) if self.joint else decoded + detail
        return stages, [*masks, self.head(joined)]

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        """N×1×H×W logits of the second class."""
        return resized(self._decode(views[0])[1][-1], views[0])

    def score(self, views: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        stages, logits = self._decode(views[0])
        probabilities = resized(logits[-1].float(), stages[0]).sigmoid()
        return probabilities[:, 0], stages[-1].float().mean((2, 3))

    def loss(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        masks = labels[:, None]
        weights, logits = boundary_weights(masks), self._decode(views[0])[1]
        losses = [structure_loss(resized(own.float(), masks), masks, weights) for own in logits]
        return torch.stack(losses).sum()

    def rate_group(self, parameter: str) -> str:
        return "pretrained" if parameter.startswith("backbone") else "new"

    def explain(self, views: Sequence[Tensor], class_index: int) -> list[Explanation]:
        with outputs_of(*([self.joint.gate] if self.joint else [])) as gates:
            logits = self._decode(views[0])[1]
        sign, titles = 1 if class_index else -1, ("mask P5", "mask P4", "mask P3", "prediction")
        return [
            *(
                Explanation(title, 0, (sign * own[0, 0]).sigmoid())
                for title, own in zip(titles, logits, strict=True)
            ),
            *(Explanation("joint attention's gate", 0, gate[0, 0]) for gate in gates),
        ]


def _four_stages(blueprint: Blueprint, name: str) -> Any:
    wanted: dict[str, Any] = {"features_only": True, "out_indices": (-4, -3, -2, -1)}
    if name.startswith("pvt"):
        wanted["drop_path_rate"] = _STOCHASTIC_DEPTH
    unsuitable = UsageError(
        f"{name}: has no four stages at strides 4 to 32, as resnet18.a1_in1k has. Choose another"
        " --backbone."
    )
    try:
        backbone = blueprint.backbone(name, blueprint.inputs.input_size, **wanted)
    except (AssertionError, IndexError, RuntimeError) as error:
        raise unsuitable from error
    if backbone.feature_info.reduction() != _STRIDES:
        raise unsuitable
    return backbone
