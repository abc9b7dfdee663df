"""summary.json: how one model's results on one slide came about, and what they show."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from .errors import StoreError
from .files import require_known_format
from .models.card import Card

FORMAT_VERSION = 1


class Request(BaseModel):
    """All that decides the predictions, besides the slide."""

    weights_sha256: str
    mpp: float
    stride: int
    min_tissue: float
    tta: bool


class Spot(BaseModel):
    """The centre of a high-scoring window, in level-0 pixels."""

    x: int
    y: int
    class_name: str
    probability: float


class Findings(BaseModel):
    """What `wsi heatmap` measured."""

    threshold: float
    shown: str | None
    """The class in heatmap.png; None for a map of all classes."""
    shares: dict[str, float]
    """Each class's share of the scored tissue."""
    regions: int
    largest_region_mm2: float
    largest_region_mm: float
    """The longest diameter of that region."""


class Summary(Request):
    format_version: Literal[1] = 1
    versions: dict[str, str]
    card: Card
    patches: int
    score: float | None
    """The highest probability of the model's last class in any window."""
    tissue_mm2: float
    top_patches: list[Spot]
    """The rows of top-patches.jpg."""
    findings: Findings | None = None
    read_from: Literal["slide", "store", "jpeg store"]
    device: str
    seconds_preparing: float
    seconds_waiting_for_pixels: float
    seconds_computing: float

    def answers(self, request: Request) -> bool:
        return all(getattr(self, name) == value for name, value in request)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            require_known_format(path, fields, FORMAT_VERSION, StoreError)
            return cls(**fields)
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"{path}: is damaged. Run `wsi infer --force` again.") from error
