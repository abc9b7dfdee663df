"""Window probabilities: the table that inference writes and that heatmaps read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from .errors import StoreError
from .geometry import Boxes, Floats
from .models.card import Card
from .tables import write_table


@dataclass(frozen=True)
class Predictions:
    classes: tuple[str, ...]
    boxes: Boxes
    """The labelled windows, in level-0 pixels."""
    probabilities: Floats
    """N×classes."""

    @classmethod
    def blank(cls, classes: tuple[str, ...], boxes: Boxes) -> Self:
        return cls(classes, boxes, np.full((len(boxes), len(classes)), np.nan, np.float32))

    def fill(self, numbers: list[int], probabilities: Floats) -> None:
        """The engine's sink."""
        self.probabilities[numbers] = probabilities

    @property
    def score(self) -> float | None:
        """For two classes, the highest probability of the second."""
        if len(self.classes) != 2 or not len(self.boxes):
            return None
        return round(float(self.probabilities[:, 1].max()), 6)

    def write(self, path: Path) -> None:
        places = np.hstack([self.boxes[:, :2], self.boxes[:, 2:] - self.boxes[:, :2]]).tolist()
        values = self.probabilities.astype(float).round(6).tolist()
        write_table(path, _header(self.classes), map(list.__add__, places, values))

    @classmethod
    def read(cls, path: Path, classes: tuple[str, ...], count: int) -> Self:
        """`classes` and `count` are the summary's, which the table must still match."""
        try:
            header, *lines = path.read_text(encoding="utf-8-sig").splitlines()
            table = np.loadtxt(lines, delimiter=",", ndmin=2) if lines else np.empty(0)
            table = table.reshape(count, 4 + len(classes))
            intact = header.replace('"', "") == ",".join(_header(classes)).replace('"', "")
            if not (intact and np.all((table[:, 4:] >= 0) & (table[:, 4:] <= 1))):
                raise ValueError("unexpected columns or values")
        except (OSError, ValueError) as error:
            raise StoreError(f"{path}: is missing or was edited. Run `wsi infer` again.") from error
        corners, sizes = np.hsplit(table[:, :4].astype(np.int64), 2)
        return cls(classes, np.hstack([corners, corners + sizes]), table[:, 4:])


def _header(classes: tuple[str, ...]) -> list[str]:
    return ["minx", "miny", "width", "height", *(f"prob_{name}" for name in classes)]


class Summary(BaseModel):
    """summary.json: how one model's predictions on one slide came about."""

    format_version: Literal[1] = 1
    software: str
    card: Card
    weights_sha256: str
    patches: int
    score: float | None
    mpp: float
    stride: int
    min_tissue: float
    tta: bool
    read_from: Literal["store", "slide"]
    device: str
    seconds: float
    seconds_waiting_for_pixels: float

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise StoreError(
                f"{path}: is damaged, or from a newer wsi-pipeline. Run `wsi infer` again."
            ) from error
