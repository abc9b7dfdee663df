"""The probability raster that every heatmap product reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..geometry import Floats, Points
from ..predictions import Predictions


@dataclass(frozen=True)
class Raster:
    """Cells whose edges are the windows' own, so that nothing is stretched or snapped to a grid."""

    x_edges: Points
    y_edges: Points
    """Ascending, in level-0 pixels."""
    probabilities: Floats
    """rows×columns×classes: the mean over the windows on each cell, and NaN under none."""

    @classmethod
    def stitch(cls, predictions: Predictions) -> Self:
        boxes = predictions.boxes
        x_edges, y_edges = np.unique(boxes[:, 0::2]), np.unique(boxes[:, 1::2])
        left, right = np.searchsorted(x_edges, boxes[:, 0::2].T)
        top, bottom = np.searchsorted(y_edges, boxes[:, 1::2].T)
        # Signed marks at each window's corners; their running sum is the total over the windows.
        marks = np.column_stack([predictions.probabilities, np.ones(len(boxes))])
        totals = np.zeros((len(y_edges), len(x_edges), marks.shape[1]))
        for rows, columns, sign in (
            (top, left, 1),
            (top, right, -1),
            (bottom, left, -1),
            (bottom, right, 1),
        ):
            np.add.at(totals, (rows, columns), sign * marks)
        totals = totals.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
        counts = np.where(totals[..., -1:] > 0.5, totals[..., -1:], np.nan)
        return cls(x_edges, y_edges, np.clip(totals[..., :-1] / counts, 0, 1).astype(np.float32))

    def sample(self, xs: Floats, ys: Floats, class_index: int) -> Floats:
        """One class's probability on the lattice of level-0 points ys × xs; NaN where unscored."""
        padded = np.pad(self.probabilities[..., class_index], 1, constant_values=np.nan)
        rows = np.searchsorted(self.y_edges, ys, side="right")
        return padded[rows][:, np.searchsorted(self.x_edges, xs, side="right")]
