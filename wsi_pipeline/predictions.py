"""Window probabilities: the table that inference writes and that heatmaps read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from .errors import StoreError
from .geometry import Boxes, Floats
from .summary import Spot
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

    @property
    def score(self) -> float | None:
        """The highest probability of the last class."""
        if not self.probabilities.size:
            return None
        return round(float(self.probabilities[:, -1].max()), 6)

    @property
    def centres(self) -> Floats:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def peak_spacing(self) -> float:
        """In level-0 pixels, how far a peak silences other windows: its eight neighbours."""
        return 1.5 * float((self.boxes[:, 2] - self.boxes[:, 0]).max(initial=0))

    def hotspots(self, class_index: int, count: int) -> list[int]:
        """The numbers of a class's highest windows, no two of them neighbours."""
        left, centres = self.probabilities[:, class_index].copy(), self.centres
        found: list[int] = []
        while len(found) < count and left.max(initial=-1) >= 0:
            found.append(int(left.argmax()))
            left[np.hypot(*(centres - centres[found[-1]]).T) <= self.peak_spacing] = -1
        return found

    def spot(self, number: int, class_index: int) -> Spot:
        left, top, right, bottom = self.boxes[number].tolist()
        return Spot(
            x=(left + right) // 2,
            y=(top + bottom) // 2,
            class_name=self.classes[class_index],
            probability=round(float(self.probabilities[number, class_index]), 6),
        )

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


def window_probabilities(probabilities: Floats) -> Floats:
    """N×classes. A segmenter's N×H×W window counts as much as its most suspect pixel."""
    if probabilities.ndim == 2:
        return probabilities
    highest = probabilities.max((1, 2)).clip(0, 1)
    return np.column_stack([1 - highest, highest])


def _header(classes: tuple[str, ...]) -> list[str]:
    return ["minx", "miny", "width", "height", *(f"prob_{name}" for name in classes)]
