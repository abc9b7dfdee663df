"""`wsi models`: the bundled models' cards."""

from collections.abc import Sequence
from pathlib import Path

from ..models.card import Card
from ..models.checkpoint import BUNDLED, Checkpoint


def list_models(models: Sequence[str | Path] = (), *, download: bool = False) -> list[Card]:
    """The cards of these models, or of the bundled ones. `download` fetches their backbones."""
    checkpoints = [Checkpoint.find(model) for model in models or BUNDLED]
    if download:
        for checkpoint in checkpoints:
            checkpoint.backbone_files()
    return [checkpoint.card for checkpoint in checkpoints]
