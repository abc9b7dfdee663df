"""The probability raster that every heatmap product reads."""

from abc import ABC, abstractmethod

import numpy as np

from ..geometry import Floats, Frame, Points
from ..predictions import Predictions


class Raster(ABC):
    """Cells that each hold a probability for every class, or NaN where nothing was scored."""

    x_edges: Floats
    y_edges: Floats
    """Ascending, in level-0 pixels."""
    classes: int

    @abstractmethod
    def cells(self, rows: Points, columns: Points) -> Floats:
        """rows×columns×classes, for ascending numbers of cells."""

    def sample(self, xs: Floats, ys: Floats) -> Floats:
        """The same on the lattice of ascending level-0 points ys × xs."""
        sampled = np.full((len(ys), len(xs), self.classes), np.nan, np.float32)
        (down, rows), (across, columns) = _within(self.y_edges, ys), _within(self.x_edges, xs)
        if len(rows) and len(columns):
            sampled[down, across] = self.cells(rows, columns)
        return sampled

    def seen_in(self, frame: Frame, rows: range, columns: range) -> Floats:
        """At the centres of some of a frame's pixels."""
        across, down = frame.scale
        return self.sample((np.array(columns) + 0.5) * across, (np.array(rows) + 0.5) * down)


def _within(edges: Floats, places: Floats) -> tuple[slice, Points]:
    """Which of the places lie between the edges, and in which cells."""
    inside = slice(*np.searchsorted(places, edges[[0, -1]])) if len(edges) else slice(0)
    return inside, np.searchsorted(edges, places[inside], side="right") - 1


class WindowRaster(Raster):
    """The mean over the windows on each cell. The cells' edges are the windows' own, so that
    nothing is stretched or snapped to a grid."""

    def __init__(self, predictions: Predictions) -> None:
        boxes, self.classes = predictions.boxes.astype(float), len(predictions.classes)
        self.x_edges, self.y_edges = np.unique(boxes[:, 0::2]), np.unique(boxes[:, 1::2])
        left, right = np.searchsorted(self.x_edges, boxes[:, 0::2].T)
        top, bottom = np.searchsorted(self.y_edges, boxes[:, 1::2].T)
        # Signed marks at each window's corners; their running sum is the total over the windows.
        marks = np.column_stack([predictions.probabilities, np.ones(len(boxes))])
        totals = np.zeros((len(self.y_edges), len(self.x_edges), marks.shape[1]))
        for rows, columns, sign in (
            (top, left, 1),
            (top, right, -1),
            (bottom, left, -1),
            (bottom, right, 1),
        ):
            np.add.at(totals, (rows, columns), sign * marks)
        totals = totals.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
        counts = np.where(totals[..., -1:] > 0.5, totals[..., -1:], np.nan)
        self._cells = np.clip(totals[..., :-1] / counts, 0, 1).astype(np.float32)

    def cells(self, rows: Points, columns: Points) -> Floats:
        near = self._cells[rows[0] : rows[-1] + 1].take(columns, 1)
        return np.asarray(near.take(rows - rows[0], 0))
