"""Optimisers, learning-rate schedules and precision."""

import math
from fnmatch import fnmatchcase

import torch

from ..errors import UsageError
from ..models.network import Network
from .recipe import Rates, Recipe

_MOMENTUM = 0.9
_COSINE_FLOOR = 0.01
_POLYNOMIAL_POWER = 0.9
_PLATEAU_FACTOR, _PLATEAU_PATIENCE = 0.1, 5


def has_bfloat16(device: torch.device) -> bool:
    """In its hardware. Emulated, it is slower than full precision."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def make_optimizer(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    """One group for each of the recipe's rates. Parameters that it freezes are in none."""
    parameters = dict(network.named_parameters())
    for pattern in recipe.freeze + ("backbone.*",) * recipe.frozen_backbone:
        if not (matches := [name for name in parameters if fnmatchcase(name, pattern)]):
            raise UsageError(f"freeze: no parameter's name matches {pattern!r}.")
        for name in matches:
            parameters[name].requires_grad = False
    members: dict[str, list[torch.nn.Parameter]] = {}
    for name, parameter in parameters.items():
        if parameter.requires_grad:
            members.setdefault(network.rate_group(name), []).append(parameter)
    named = {group for rates in (recipe.rates, *recipe.rate_steps.values()) for group in rates}
    if unknown := named - set(network.recipe["rates"]):
        raise UsageError(
            f"rates: this network has {', '.join(network.recipe['rates'])}, and no {min(unknown)}."
        )
    groups = [{"params": group, "name": name} for name, group in members.items()]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=_MOMENTUM, weight_decay=recipe.weight_decay)
    if recipe.optimizer == "rmsprop":
        return torch.optim.RMSprop(groups, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)


def rates_at(recipe: Recipe, step: int, steps: int, valid_losses: list[float]) -> Rates:
    """The rates follow from the step and the losses so far, so resuming needs no other state."""
    done, rates, factor = step / steps, recipe.rates, 1.0
    if recipe.schedule == "cosine":
        factor = _COSINE_FLOOR + (1 - _COSINE_FLOOR) * (1 + math.cos(math.pi * done)) / 2
    elif recipe.schedule == "polynomial":
        factor = (1 - done) ** _POLYNOMIAL_POWER
    elif recipe.schedule == "plateau":
        factor = _PLATEAU_FACTOR ** _plateaus(valid_losses)
    else:
        for start, changed in sorted(recipe.rate_steps.items()):
            rates = rates | changed if done >= start else rates
    if recipe.warmup:
        factor *= min((step + 1) / (recipe.warmup * steps), 1)
    return {name: rate * factor for name, rate in rates.items()}


def _plateaus(losses: list[float]) -> int:
    best, waited, count = math.inf, 0, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best else (best, waited + 1)
        if waited > _PLATEAU_PATIENCE:
            count, waited = count + 1, 0
    return count
