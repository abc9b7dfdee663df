"""What the trainer and the inference engine expect of every network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn
from torch.nn import functional

from ..errors import UsageError
from .card import Inputs
from .saliency import Explanation


class Options(BaseModel):
    """Base of each network's options: its backbones, its widths and its paper's ablations."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True)
class Blueprint:
    """What a network is built from, besides its options."""

    classes: int
    inputs: Inputs
    backbone: Callable[..., Any]
    """Makes a headless timm model from its name and an input size. It is pretrained when training
    starts, and blank when a checkpoint is about to fill it."""


class Network(nn.Module):
    """A classifier, or a segmenter, of the views that `preprocess` makes."""

    scales: ClassVar[int] = 1
    dense: ClassVar[bool] = False
    """Whether it labels every pixel. It then learns from N×H×W masks and not from class numbers."""
    options_type: ClassVar[type[Options]]
    recipe: ClassVar[dict[str, Any]]
    """The paper's way of training, as keys of a recipe file."""
    compact: ClassVar[dict[str, Any]]
    """Changes to the recipe that make the network small enough for a CPU."""

    head: nn.Module
    mean: Tensor
    std: Tensor

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__()
        if len(blueprint.inputs.sizes) != self.scales:
            raise UsageError(f"--sizes: {type(self).__name__} takes exactly {self.scales}.")
        for name in ("mean", "std"):
            colour = torch.tensor(getattr(blueprint.inputs, name)).view(1, 3, 1, 1)
            self.register_buffer(name, colour, persistent=False)

    def standardise(self, view: Tensor) -> Tensor:
        return (view - self.mean) / self.std

    def embed(self, views: Sequence[Tensor]) -> Tensor:
        """The N×D features that the head classifies."""
        raise NotImplementedError

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        logits: Tensor = self.head(self.embed(views))
        return logits

    def score(self, views: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Probabilities and N×D features.

        A classifier's probabilities are N×classes. A segmenter's are N×H×W, of its second class,
        at a quarter of the input's side.
        """
        features = self.embed(views)
        return self.head(features).float().softmax(1), features.float()

    def loss(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        return functional.cross_entropy(self(views), labels)

    def rate_group(self, parameter: str) -> str:
        """Which of the recipe's learning rates the named parameter follows."""
        raise NotImplementedError

    def explain(self, views: Sequence[Tensor], class_index: int) -> list[Explanation]:
        """Maps of what drives one class's logit, for a batch of one."""
        raise NotImplementedError
