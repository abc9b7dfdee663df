"""Whole-slide pathology images to heatmaps.

Names are imported on first use, so that only the verbs that need torch wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .cohort.outcome import Outcome as Outcome
    from .errors import WsiError as WsiError
    from .geometry import Box as Box
    from .patches.dataset import PatchDataset as PatchDataset
    from .patches.store import PatchStore as PatchStore
    from .slides import open_slide as open_slide
    from .stages.demo import demo as demo
    from .stages.evaluate import evaluate as evaluate
    from .stages.explain import explain as explain
    from .stages.export import export as export
    from .stages.heatmap import heatmap as heatmap
    from .stages.infer import infer as infer
    from .stages.info import info as info
    from .stages.list_models import list_models as list_models
    from .stages.run import run as run
    from .stages.tile import tile as tile
    from .stages.train import train as train
    from .stages.view import view as view

_HOMES = {
    "Box": "geometry",
    "Outcome": "cohort.outcome",
    "PatchDataset": "patches.dataset",
    "PatchStore": "patches.store",
    "WsiError": "errors",
    "open_slide": "slides",
} | {
    verb: f"stages.{verb}"
    for verb in (
        "demo",
        "export",
        "heatmap",
        "infer",
        "info",
        "run",
        "tile",
        "view",
        "train",
        "evaluate",
        "explain",
        "list_models",
    )
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
