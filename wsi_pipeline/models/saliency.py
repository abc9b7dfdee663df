"""Tools with which a network shows what it looked at."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Explanation:
    title: str
    view: int
    """Which of the input views the map lies on."""
    values: Tensor
    """H×W, at any resolution."""


@contextmanager
def outputs_of(*modules: nn.Module) -> Iterator[list[Tensor]]:
    """Collect what the modules return, in the order in which they run."""
    seen: list[Tensor] = []
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda *call: seen.append(call[2])))
        yield seen


def grad_cam(score: Tensor, features: Tensor) -> Tensor:
    """Where 1×C×H×W features, or N×(1+HW)×C tokens led by a class token, raise the score."""
    (gradient,) = torch.autograd.grad(score, features, retain_graph=True)
    if features.ndim == 3:
        features, gradient = token_grid(features), token_grid(gradient)
    return (gradient.mean((2, 3), keepdim=True) * features).sum((0, 1)).relu().detach()


def token_grid(tokens: Tensor) -> Tensor:
    """N×tokens×C as N×C×H×W, without the class token."""
    side = int(tokens.shape[1] ** 0.5)
    return tokens[:, -side * side :].mT.reshape(len(tokens), -1, side, side)


def attention_rollout(attentions: list[Tensor], discard: float = 0.9) -> Tensor:
    """The class token's reliance on each patch, from every layer's heads×T×T attention."""
    reach = identity = torch.eye(attentions[0].shape[-1], device=attentions[0].device)
    for attention in attentions:
        mean = attention.mean(0)
        kept = mean * (mean >= mean.quantile(discard)) + identity
        reach = kept / kept.sum(1, keepdim=True) @ reach
    return token_grid(reach[0][None, :, None])[0, 0].detach()
