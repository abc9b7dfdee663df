"""A slide seen at a physical resolution."""

import math

import cv2
import numpy as np

from ..geometry import Box, Frame, Pixels, paste, white
from ..parallel import map_ahead
from .base import Slide

CELL = 256
"""Pixels are computed in whole cells of this grid, so that no way of cutting the slide into blocks
can change one."""

# Up to this ratio, averaging over a pixel's area is all but linear interpolation, which is eight
# times quicker.
_LINEAR_UP_TO = 1.1


class Resampled:
    """Working pixel i is the mean of the slide over [i, i+1) × `frame.scale` level-0 pixels."""

    def __init__(self, slide: Slide, frame: Frame) -> None:
        self.slide, self.frame = slide, frame
        self._level = slide.level_for(frame.scale)
        self._ratio = np.divide(frame.scale, self._level.downsample).tolist()
        self._bounds = frame.bounds

    def cell(self, box: Box) -> Pixels:
        """One cell of the grid."""
        across, down = self._ratio
        if across == down == 1:
            return self.slide.read(box, self._level)
        left, top = box.left * across, box.top * down
        source = Box(
            math.floor(left) - 1,
            math.floor(top) - 1,
            math.ceil(box.right * across) + 1,
            math.ceil(box.bottom * down) + 1,
        )
        pixels = self.slide.read(source, self._level)
        left, top = left - source.left, top - source.top
        if max(across, down) <= _LINEAR_UP_TO:
            # OpenCV counts from the centre of the first pixel, not from its corner.
            to_source = [[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]]
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            warped = cv2.warpAffine(pixels, np.array(to_source), (CELL, CELL), flags=flags)
            return np.asarray(warped, np.uint8)
        return _average_rows(_average_rows(pixels, top, down), left, across)

    def read(self, box: Box, workers: int = 1) -> Pixels:
        region, within = white(box), box.overlap(self._bounds)
        cells = list(within.cells(CELL, CELL))
        for cell, pixels in zip(cells, map_ahead(self.cell, cells, workers), strict=True):
            paste(pixels, cell, region[within.inside(box)], within)
        return region


def _average_rows(pixels: Pixels, start: float, ratio: float) -> Pixels:
    """Average CELL bands of `ratio` rows, each row by its share of the band; then transpose."""
    edges = start + ratio * np.arange(CELL + 1)
    first = np.floor(edges[:-1]).astype(np.intp)
    rows = pixels.reshape(len(pixels), -1)
    total = np.full((CELL, rows.shape[1]), 128, np.uint16)
    given = np.zeros(CELL, np.uint16)
    for tap in range(math.ceil(ratio) + 1):
        # Rounding the running share makes the 8-bit weights sum to exactly 256.
        reached = np.rint(256 * np.minimum((first + tap + 1 - edges[:-1]) / ratio, 1))
        weights, given = reached.astype(np.uint16) - given, reached.astype(np.uint16)
        total += rows.take(first + tap, axis=0, mode="clip") * weights[:, None]
    averaged = (total >> 8).astype(np.uint8).reshape(CELL, -1, 3)
    return np.asarray(cv2.transpose(averaged), np.uint8)
