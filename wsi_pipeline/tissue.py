"""Finding tissue on an overview with Otsu's threshold."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from .geometry import Floats, Mask, Pixels
from .stain import Colour, distance_from_glass

# Otsu always finds two classes: on blank glass it would split the noise, and on a slide full of
# tissue, pale from dark. So its threshold is held between these distances (ΔE) from the glass.
_LOWEST, _HIGHEST = 3.5, 8.0
_SATURATED = 16.0  # ΔE at which all stained tissue counts alike
_BLACK = 40  # no stain is this dark in every channel at low power
_GAP_MICRONS = 24
_SPECK_MICRONS = 50  # side of a square with the area of the largest speck of dust


@dataclass(frozen=True)
class TissueMask:
    pixels: Mask
    mpp: float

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


def find_tissue(overview: Pixels, mpp: float, glass: Colour) -> TissueMask:
    levels = 255 / _SATURATED
    strips = np.array_split(overview, len(overview) // 128 + 1)  # bounds the float copies
    stain = np.vstack([cv2.convertScaleAbs(distance_from_glass(s, glass) * levels) for s in strips])
    stain[cv2.inRange(overview, (0, 0, 0), (_BLACK,) * 3) > 0] = 0
    otsu, _ = cv2.threshold(stain, 0, 1, cv2.THRESH_OTSU)
    found = (stain > np.clip(otsu, _LOWEST * levels, _HIGHEST * levels)).view(np.uint8)

    gap = round(_GAP_MICRONS / mpp) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap, gap))
    closed = cv2.morphologyEx(found, cv2.MORPH_CLOSE, disc)
    _, pieces, measures, _ = cv2.connectedComponentsWithStats(closed)
    kept = measures[:, cv2.CC_STAT_AREA] * mpp**2 > _SPECK_MICRONS**2
    kept[0] = False  # the background
    return TissueMask(kept[np.asarray(pieces, np.int32)], mpp)
