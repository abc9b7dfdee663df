"""Checkpoints: one safetensors file, with the model's card in its metadata.

A slim checkpoint leaves out the tensors that equal a hub backbone's, and lists where to borrow
them. Reading a card does not import torch.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from ..errors import ModelError, UsageError
from ..files import atomic, require_known_format
from . import hub
from .card import FORMAT_VERSION, Card
from .registry import build_network

if TYPE_CHECKING:
    from torch import Tensor

    from .network import Network

BUNDLED = {
    path.stem: path for path in sorted(Path(__file__).with_name("bundled").glob("*.safetensors"))
}
RUN_BEST = "best.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    card: Card
    borrowed: dict[str, tuple[str, str]]
    """For each tensor that the file leaves out: the backbone, and the tensor's name there."""
    seen: dict[str, list[str]]
    """Short fingerprints of the files that it was trained ("train") and selected ("valid") on."""

    @classmethod
    def find(cls, model: str | Path) -> Self:
        """Open a bundled name, a training run's folder, a checkpoint file or `hf:ORG/REPO`."""
        if isinstance(model, str) and model.lower() in BUNDLED:
            return cls.open(BUNDLED[model.lower()])
        if isinstance(model, str) and model.startswith("hf:"):
            path = hub.download(model.removeprefix("hf:"))
        elif isinstance(model, str) and model.lower() == "cpmjanet" and not Path(model).exists():
            raise UsageError(
                "cpmjanet: comes without weights, because the public polyp sets forbid commercial"
                " use. Run `wsi train DATA --model cpmjanet -o RUN`, then give --model RUN."
            )
        else:
            path = Path(model) / RUN_BEST if Path(model).is_dir() else Path(model)
        if not path.is_file():
            raise UsageError(
                f"{model}: no such model. Give a bundled one ({', '.join(BUNDLED)}), a training"
                " run's folder, a checkpoint file, or hf:ORG/REPO."
            )
        checkpoint = cls.open(path)
        namesake = BUNDLED.get(checkpoint.card.name.lower())
        if namesake and checkpoint.sha256 != _sha256(namesake):
            raise ModelError(
                f"{path}: is named {checkpoint.card.name} but is not the bundled model, whose"
                " outputs it would replace. Train it under another name."
            )
        return checkpoint

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
            fields = json.loads(metadata["card"])
            require_known_format(path, fields, FORMAT_VERSION, ModelError)
            return cls(
                path,
                Card(**fields),
                json.loads(metadata["borrowed"]),
                json.loads(metadata.get("seen", "{}")),
            )
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
            raise ModelError(
                f"{path}: is damaged, or is not a wsi-pipeline checkpoint ({cause})."
                " Use a .safetensors file that `wsi train` wrote."
            ) from error

    @cached_property
    def sha256(self) -> str:
        return _sha256(self.path)

    def load(self) -> "Network":
        """The trained network, in evaluation mode. Every tensor must be accounted for."""
        from safetensors.torch import load_file

        tensors = load_file(self.path)
        lenders = {name: load_file(file) for name, file in self.backbone_files().items()}
        network = build_network(self.card, hub.blank_backbone)
        try:
            tensors |= {own: lenders[name][key] for own, (name, key) in self.borrowed.items()}
            network.load_state_dict(tensors)
        except (KeyError, RuntimeError) as error:
            raise ModelError(
                f"{self.path}: its tensors do not fit the {self.card.architecture} that its card"
                " describes. Use an unedited checkpoint."
            ) from error
        return network.eval()

    def backbone_files(self) -> dict[str, Path]:
        """Downloaded if need be, and checked against the card."""
        files = {name: hub.backbone_file(name) for name in self.card.backbones}
        for name, path in files.items():
            if _sha256(path) != self.card.backbones[name]:
                raise ModelError(
                    f"{path}: is not the {name} that {self.card.name} was trained on."
                    " Delete it, so that it is downloaded again."
                )
        return files


def model_name(model: str | Path) -> str:
    """The name under which a model's results are kept, from the model or from that name."""
    if (given := str(model)).startswith("timm:"):
        return hub.full_name(given.removeprefix("timm:"))
    holds_weights = Path(given).is_file() or Path(given, RUN_BEST).is_file()
    return Checkpoint.find(model).card.name if holds_weights or given.startswith("hf:") else given


def save_checkpoint(
    path: Path,
    card: Card,
    network: "Network",
    borrow_from: Sequence[str] = (),
    seen: dict[str, list[str]] | None = None,
) -> None:
    """Save a network whole; or slim, given backbones, with its matrices in half precision."""
    from safetensors.torch import load_file, save

    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    files = {name: hub.backbone_file(name) for name in borrow_from}
    borrowed = {}
    if files:
        on_hub = {
            _fingerprint(tensor): (name, key)
            for name, file in files.items()
            for key, tensor in sorted(load_file(file).items())
        }
        sources = {name: on_hub.get(_fingerprint(tensor)) for name, tensor in tensors.items()}
        borrowed = {name: source for name, source in sources.items() if source}
        tensors = {
            n: t.half() if t.ndim > 1 else t for n, t in tensors.items() if n not in borrowed
        }
    card = card.model_copy(update={"backbones": {name: _sha256(f) for name, f in files.items()}})
    metadata = {
        "card": card.model_dump_json(),
        "borrowed": json.dumps(borrowed),
        "seen": json.dumps(seen or {}),
    }
    with atomic(path) as draft:
        draft.write_bytes(save(tensors, metadata))


def _fingerprint(tensor: "Tensor") -> tuple[tuple[int, ...], bytes]:
    return tuple(tensor.shape), hashlib.sha256(tensor.numpy().tobytes()).digest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
