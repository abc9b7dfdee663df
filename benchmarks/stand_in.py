"""Checkpoints that are good only for timing."""

import torch

from wsi_pipeline.models import hub
from wsi_pipeline.models.card import Card, Inputs
from wsi_pipeline.models.checkpoint import save_checkpoint
from wsi_pipeline.models.registry import build_network
from wsi_pipeline.stain import Stain


def stand_in(path, backbone, window, input_size, stain="reinhard"):
    """A seeded head on a timm backbone, which is pretrained if its name has a tag."""
    grid = {"sizes": (window,), "labelled": window, "stride": window, "mpp": 0.5}
    colours = {"mean": (0.5,) * 3, "std": (0.25,) * 3, "stain": Stain(stain)}
    card = Card(
        name=path.stem,
        architecture="timm",
        options={"backbone": backbone},
        task="a benchmark",
        organ="none",
        classes=("normal", "tumor"),
        inputs=Inputs(input_size=input_size, **grid, **colours),
        training_data="none",
    )
    if not path.exists():
        torch.manual_seed(0)
        make = hub.pretrained_backbone if "." in backbone else hub.blank_backbone
        save_checkpoint(path, card, build_network(card, make))
    return path
