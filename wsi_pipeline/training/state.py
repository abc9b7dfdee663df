"""What a killed run needs to go on, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from ..files import atomic


@dataclass
class State:
    step: int = 0
    epoch_losses: list[float] = field(default_factory=list)
    """Of each step in the unfinished epoch."""
    history: list[dict[str, float]] = field(default_factory=list)
    """A row of the curves for each finished epoch."""

    @property
    def valid_losses(self) -> list[float]:
        return [row["valid_loss"] for row in self.history]


def save_state(
    path: Path, state: State, network: torch.nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor for name, tensor in moments.items()}
    packed = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as draft:
        draft.write_bytes(save(packed, {"state": json.dumps(asdict(state))}))


def load_state(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> State:
    owners: dict[str, dict[str, torch.Tensor]] = {}
    for key, tensor in load_file(path).items():
        owner, name = key.split("/")
        owners.setdefault(owner, {})[name] = tensor
    network.load_state_dict(owners.pop("network"))
    moments = {int(number): tensors for number, tensors in owners.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    for parameter, own in optimizer.state.items():
        for name, tensor in own.items():
            if tensor.shape == parameter.shape:  # fused kernels need the parameter's memory layout
                own[name] = torch.empty_like(parameter).copy_(tensor)
    with safe_open(path, "pt") as file:
        return State(**json.loads(file.metadata()["state"]))
