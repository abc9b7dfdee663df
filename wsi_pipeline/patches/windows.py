"""A patch is a window on one image: the slide's normalised tissue, wherever that is read from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ..geometry import Box, Boxes, Frame, Mask, Pixels, paste, white
from ..slides import Slide
from ..slides.resample import CELL, Resampled
from ..stain import Reinhard


class TissueImage(ABC):
    """Normalised pixels in the working frame, white beyond the slide."""

    frame: Frame

    @abstractmethod
    def fill(self, parts: Sequence[Box], target: Pixels, target_box: Box) -> None:
        """Write `parts`, which lie within both the slide and `target_box`, into `target`."""

    def read(self, box: Box) -> Pixels:
        pixels, within = white(box), box.overlap(self.frame.bounds)
        self.fill([within] if within.area else [], pixels, box)
        return pixels

    def fill_block(self, windows: Boxes, pixels: Pixels) -> None:
        """`pixels` is `Box.enclosing(windows)`. Only the cells that they touch are filled in."""
        box = Box.enclosing(windows)
        if (within := box.overlap(self.frame.bounds)) != box:
            pixels.fill(255)
        left, top = within.left // CELL * CELL, within.top // CELL * CELL
        local = Box(0, 0, within.right - left, within.bottom - top)
        parts = runs(touched_cells(windows - (left, top, left, top), local), left, top)
        self.fill([part.overlap(within) for part in parts], pixels, box)


class SlideImage(TissueImage):
    """Computed from the slide on demand."""

    def __init__(self, slide: Slide, mpp: float, transform: Reinhard | None) -> None:
        self.frame = slide.frame(mpp)
        self._resampled = Resampled(slide, self.frame)
        self._transform = transform

    def cell(self, box: Box) -> Pixels:
        pixels = self._resampled.cell(box)
        return self._transform.look_up(pixels) if self._transform else pixels

    def fill(self, parts: Sequence[Box], target: Pixels, target_box: Box) -> None:
        for part in parts:
            for cell in part.cells(CELL, CELL):
                paste(self.cell(cell), cell, target[part.inside(target_box)], part)


def touched_cells(windows: Boxes, bounds: Box) -> Mask:
    """Which cells of the slide these windows need."""
    starts, ends = np.hsplit(np.clip(windows, 0, bounds[2:] * 2), 2)
    spans = np.hstack([starts // CELL, -(-ends // CELL)])[(ends > starts).all(axis=1)]
    touched = np.zeros((-(-bounds.bottom // CELL), -(-bounds.right // CELL)), bool)
    for left, top, right, bottom in spans.tolist():
        touched[top:bottom, left:right] = True
    return touched


def runs(cells: Mask, left: int, top: int) -> list[Box]:
    """Each row's unbroken stretches of cells, as boxes; the first cell is at (left, top)."""
    rows, columns = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
    xs, ys = (left + columns * CELL).tolist(), (top + rows * CELL).tolist()
    return [Box(x, y, end, y + CELL) for x, end, y in zip(xs[::2], xs[1::2], ys[::2], strict=True)]
