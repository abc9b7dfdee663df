"""A segmenter's overlapping windows, blended into one map."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from ..geometry import Box, Boxes, Floats
from ..heatmaps.pixel_map import CHUNK


class Blender:
    """A weighted mean in which a window fades out towards its edges, so that no seam shows.

    A chunk is handed on as soon as its last window has come, so only a border is ever in memory.
    """

    def __init__(
        self, windows: Boxes, bounds: Box, step: int, deliver: Callable[[Box, Floats], None]
    ) -> None:
        """A cell of the map is `step` working pixels wide. `deliver` gets NaN under no window."""
        self._windows, self._deliver = windows / step, deliver
        self._bounds = Box(0, 0, -(-bounds.right // step), -(-bounds.bottom // step))
        self._members: dict[Box, list[int]] = defaultdict(list)
        for number, window in enumerate(self._windows):
            for chunk in self._chunks(window):
                self._members[chunk].append(number)
        self._due = {chunk: len(numbers) for chunk, numbers in self._members.items()}
        self._sums: dict[Box, Floats] = {}
        self.peaks = np.zeros(len(windows), np.float32)
        """The map's highest value in each window, once all have been added."""

    def add(self, number: int, probabilities: Floats) -> None:
        window = self._windows[number]
        box = self._cells(window)
        # Where the cells' centres lie within the window, from 0 to 1.
        across = (np.arange(box.left, box.right) + 0.5 - window[0]) / (window[2] - window[0])
        down = (np.arange(box.top, box.bottom) + 0.5 - window[1]) / (window[3] - window[1])
        if not box.area:
            return
        xs, ys = np.meshgrid(*(np.float32(t * len(probabilities) - 0.5) for t in (across, down)))
        values = cv2.remap(probabilities, xs, ys, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        weights = np.outer(*(np.sin(np.pi * t) ** 2 + 1e-6 for t in (down, across)))
        weighted = np.dstack([weights * values, weights])
        for chunk in self._chunks(window):
            if chunk not in self._sums:
                self._sums[chunk] = np.zeros((CHUNK, CHUNK, 2), np.float32)
            shared = box.overlap(chunk)
            self._sums[chunk][shared.inside(chunk)] += weighted[shared.inside(box)]
            self._due[chunk] -= 1
            if not self._due[chunk]:
                self._finish(chunk)

    def _finish(self, chunk: Box) -> None:
        within = chunk.overlap(self._bounds)
        total, weight = np.moveaxis(self._sums.pop(chunk)[within.inside(chunk)], 2, 0)
        blended = total / np.where(weight > 0, weight, np.nan)
        for number in self._members.pop(chunk):
            part = self._cells(self._windows[number]).overlap(within)
            self.peaks[number] = blended[part.inside(within)].max(initial=self.peaks[number])
        self._deliver(within, blended)

    def _cells(self, window: Floats) -> Box:
        """Those whose centre lies in the window."""
        return Box(*np.ceil(window - 0.5).astype(int).tolist()).overlap(self._bounds)

    def _chunks(self, window: Floats) -> Iterator[Box]:
        return self._cells(window).cells(CHUNK, CHUNK)
