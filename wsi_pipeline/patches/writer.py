"""Writing a patch store: first all but its pixels, and then its shards, in any process."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from ..arrays import write_small
from ..files import require_space
from ..geometry import Box, Boxes, Points
from ..parallel import map_ahead
from ..progress import Progress
from ..slides import Slide
from ..slides.resample import CELL
from ..tissue import TissueMask
from .chunks import BYTES_A_CELL, SHARD, ChunkedImage
from .settings import IMAGE, Settings
from .windows import SlideImage, touched_cells


@dataclass(frozen=True)
class Shards:
    """Those that a store still lacks."""

    store: Path
    settings: Settings
    cells: list[list[Box]]
    """Of each shard, in the slide's reading order."""

    @property
    def chunks(self) -> int:
        return sum(map(len, self.cells))

    def split(self, parts: int) -> list[Self]:
        """Into stretches of about equal work. Neighbours stay together, since they share tiles."""
        ends = np.cumsum([len(cells) for cells in self.cells])
        cuts = np.searchsorted(ends, np.linspace(0, self.chunks, parts + 1), side="right").tolist()
        return [replace(self, cells=self.cells[start:end]) for start, end in pairwise(cuts)]

    def write(self, slide: Slide, name: str, threads: int, progress: Progress) -> None:
        image = SlideImage(slide, self.settings.frame.mpp, self.settings.transform)
        chunks = ChunkedImage(self.store / IMAGE, self.settings.codec)

        def write_shard(cells: list[Box]) -> int:
            chunks.write_shard((cell, image.cell(cell)) for cell in cells)
            return len(cells)

        with progress(name, self.chunks, "chunks") as advance:
            for written in map_ahead(write_shard, self.cells, threads):
                advance(written)


def begin_store(
    path: Path, settings: Settings, mask: TissueMask, centres: Points, windows: Boxes
) -> Shards:
    """A store for the cells that `windows` touch. It is whole once the result has been written."""
    coverage = touched_cells(windows, settings.frame.bounds)
    require_space(
        path,
        int(coverage.sum()) * BYTES_A_CELL[settings.codec] + mask.pixels.size,
        "Free some space, choose another disk with -o, or use `wsi run`, which stores no pixels.",
    )
    settings.write(path)
    ChunkedImage(path / IMAGE, settings.codec).create(settings.frame)
    write_small(path / "mask", mask.pixels.view(np.uint8))
    write_small(path / "coverage", coverage.view(np.uint8))
    write_small(path / "centres", settings.frame.to_level0(centres))
    write_small(path / "working_centres", centres)
    shards = defaultdict(list)
    for top, left in (np.argwhere(coverage) * CELL).tolist():
        shards[top // SHARD, left // SHARD].append(Box.square(left, top, CELL))
    return Shards(path, settings, [shards[place] for place in sorted(shards)])
