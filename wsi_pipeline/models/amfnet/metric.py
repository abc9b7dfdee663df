"""The representation metric: the fused logits lie nearer one branch's than the other's."""

import torch
from torch import Tensor
from torch.nn import functional

_MARGIN = 1.0


def triplet_metric(fused: Tensor, near: Tensor, far: Tensor) -> Tensor:
    """A hinge, since a bare negative distance could be minimised without bound."""
    return functional.triplet_margin_loss(fused, near, far, _MARGIN)


def kernel_metric(fused: Tensor, near: Tensor, far: Tensor, labels: Tensor) -> Tensor:
    """The same hinge on distances between distributions, over the batch and within each grade."""
    return (_discrepancy(fused, near, labels) - _discrepancy(fused, far, labels) + _MARGIN).relu()


def _discrepancy(first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
    both = torch.cat([first, second]).float()
    squares = (both[:, None] - both).square().sum(2)
    kernel = torch.exp(-squares / squares.detach().median().clamp(min=1e-6))
    # Row 0 averages over the batch, and each further row over one grade that is present.
    members = torch.cat([torch.ones_like(labels)[None], labels == labels.unique()[:, None]]).float()
    means = members / members.sum(1, keepdim=True)
    signed = torch.cat([means, -means], 1)
    squared_mmd = ((signed @ kernel) * signed).sum(1)
    return (squared_mmd[0] + squared_mmd[1:].mean()) / 2
