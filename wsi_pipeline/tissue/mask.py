"""A tissue mask, and how much of any box it fills."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..geometry import Floats, Mask


@dataclass(frozen=True)
class TissueMask:
    pixels: Mask
    mpp: float

    @property
    def square_millimetres(self) -> float:
        return float(self.pixels.sum() * self.mpp**2 / 1e6)

    def share(self, boxes: Floats, limit: tuple[float, float]) -> Floats:
        """The share of tissue in each box (left, top, right, bottom in µm along the last axis).

        Only the part up to `limit`, the slide's far corner, counts: a box that barely reaches
        onto the slide is judged by that sliver.
        """
        left, top, right, bottom = np.moveaxis(
            np.clip(boxes, 0, (*limit, *limit)) / self.mpp, -1, 0
        )
        tissue = (
            self._before(right, bottom)
            - self._before(left, bottom)
            - self._before(right, top)
            + self._before(left, top)
        )
        return np.asarray(tissue / np.maximum((right - left) * (bottom - top), 1e-6)).round(6)

    def _before(self, x: Floats, y: Floats) -> Floats:
        """The area of tissue above and left of each point, in mask pixels."""
        height, width = self.pixels.shape
        column, row = np.minimum(x.astype(int), width - 1), np.minimum(y.astype(int), height - 1)
        across, down, sums = x - column, y - row, self._sums
        upper = sums[row, column] * (1 - across) + sums[row, column + 1] * across
        lower = sums[row + 1, column] * (1 - across) + sums[row + 1, column + 1] * across
        return np.asarray(upper * (1 - down) + lower * down)

    @cached_property
    def _sums(self) -> np.ndarray:
        return np.asarray(cv2.integral(self.pixels.view(np.uint8)))
