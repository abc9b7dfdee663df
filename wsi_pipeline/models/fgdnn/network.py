"""FGDNN's branches, rounds and head."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt, field_validator
from torch import Tensor, nn
from torch.nn import functional

from ...errors import UsageError
from ..layers import ConvNormRelu, vision_transformer
from ..network import Blueprint, Network, Options
from ..saliency import Explanation, grad_cam, outputs_of
from .granularities import FOLDS, Granularities
from .guidance import FuzzyMap, GuidanceRound, Mode


class FGDNNOptions(Options):
    backbone: str = "vit_base_patch16_224.orig_in21k"
    unet_width: PositiveInt = 64
    rounds: PositiveInt = 4
    blocks_per_round: PositiveInt = 3
    granularities: tuple[Literal["coarse", "medium", "fine"], ...] = Field(
        ("coarse", "medium", "fine"), min_length=1
    )
    guide: Literal["fuzzy", "cnn"] = "fuzzy"
    guidance: Mode = "class-token"
    """`add` and `plain` are the paper's M-ADD and M-CA."""

    @field_validator("granularities", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value


class Tokeniser(nn.Module):
    """A patch projection and a position table that start as the ViT's, adapted to one map."""

    def __init__(self, vit: Any, kernel: Tensor, class_token: bool) -> None:
        super().__init__()
        width, channels, patch, _ = kernel.shape
        self.project = nn.Conv2d(channels, width, patch, patch)
        self.project.load_state_dict({"weight": kernel, "bias": vit.patch_embed.proj.bias})
        self.positions = nn.Parameter(vit.pos_embed[:, 1:].clone())
        start = vit.cls_token + vit.pos_embed[:, :1]
        self.class_token = nn.Parameter(start) if class_token else None

    def forward(self, features: Tensor) -> Tensor:
        tokens: Tensor = self.project(features).flatten(2).transpose(1, 2) + self.positions
        if self.class_token is None:
            return tokens
        return torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], 1)


class FGDNN(Network):
    options_type = FGDNNOptions
    recipe: ClassVar[dict[str, Any]] = {
        "input_size": 224,
        "mean": (0.5, 0.5, 0.5),
        "std": (0.5, 0.5, 0.5),
        "zoom": 0.25,
        "optimizer": "sgd",
        "rates": {"new": 1e-3, "pretrained": 1e-3},
        "weight_decay": 5e-5,
        "schedule": "cosine",
        "batch_size": 64,
        "epochs": 100,
    }
    compact: ClassVar[dict[str, Any]] = {
        "input_size": 128,
        "options": {
            "backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
            "unet_width": 8,
            "blocks_per_round": 2,
        },
    }

    def __init__(self, blueprint: Blueprint, options: FGDNNOptions) -> None:
        super().__init__(blueprint, options)
        step, depth = options.blocks_per_round, options.rounds * options.blocks_per_round
        vit = vision_transformer(blueprint, options.backbone, depth)
        if blueprint.inputs.input_size % 16 or vit.patch_embed.patch_size[0] % 4:
            raise UsageError("FGDNN needs an input size divisible by 16, and patches by 4.")
        names = tuple(name for name in FOLDS if name in options.granularities)
        kernel, width = vit.patch_embed.proj.weight, vit.embed_dim

        self.unet = Granularities(options.unet_width, names)
        self.branches = nn.ModuleList(
            Tokeniser(vit, functional.pixel_unshuffle(kernel, FOLDS[name]), class_token=True)
            for name in names
        )
        self.guide: nn.Module = (
            FuzzyMap()
            if options.guide == "fuzzy"
            else nn.Sequential(ConvNormRelu(3, 16), ConvNormRelu(16, 1))
        )
        self.guide_tokens = Tokeniser(vit, kernel.sum(1, keepdim=True), class_token=False)
        self.rounds = nn.ModuleList(
            GuidanceRound(width, options.guidance) for _ in range(options.rounds)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(*vit.blocks[start : start + step]) for start in range(0, depth, step)
        )
        self.norm = vit.norm
        self.head = nn.Linear(width * len(names), blueprint.classes)

    def embed(self, views: Sequence[Tensor]) -> Tensor:
        maps = self.unet(self.standardise(views[0]))
        tokens = torch.stack([branch(m) for branch, m in zip(self.branches, maps, strict=True)])
        guide = self.guide_tokens(self.guide(views[0]))
        for guidance, blocks in zip(self.rounds, self.blocks, strict=True):
            # The branches share the blocks, so they pass through as one batch.
            tokens = blocks(guidance(tokens, guide).flatten(0, 1)).reshape(tokens.shape)
        class_tokens: Tensor = self.norm(tokens[:, :, 0])
        return class_tokens.transpose(0, 1).flatten(1)

    def rate_group(self, parameter: str) -> str:
        return "new" if parameter.startswith(("unet", "guide.", "rounds", "head")) else "pretrained"

    def explain(self, views: Sequence[Tensor], class_index: int) -> list[Explanation]:
        *_, last_block = (block for blocks in self.blocks for block in blocks.children())
        watched = (*self.unet.taps.values(), self.guide, last_block.get_submodule("norm1"))
        with outputs_of(*watched) as seen:
            score = self(views)[0, class_index]
        *taps, guide, tokens = seen
        return [
            Explanation("Grad-CAM", 0, grad_cam(score, tokens)),
            *(
                Explanation(f"{name} granularity", 0, tap[0].mean(0))
                for name, tap in zip(self.unet.taps, taps, strict=True)
            ),
            Explanation(
                "fuzzy map" if isinstance(self.guide, FuzzyMap) else "guide", 0, guide[0, 0]
            ),
        ]
