"""Writing a patch store."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ..arrays import write_small
from ..files import atomic, require_space
from ..geometry import Box, Boxes, Points
from ..parallel import map_ahead
from ..progress import Progress
from ..slides.resample import CELL
from ..tissue import TissueMask
from .chunks import BYTES_A_CELL, SHARD, ChunkedImage
from .settings import IMAGE, Settings
from .windows import SlideImage, touched_cells


def write_store(
    path: Path,
    image: SlideImage,
    settings: Settings,
    mask: TissueMask,
    centres: Points,
    windows: Boxes,
    workers: int,
    progress: Progress,
) -> None:
    """Store the cells that `windows` touch. One thread makes each whole shard."""
    coverage = touched_cells(windows, image.frame.bounds)
    count = int(coverage.sum())
    require_space(
        path,
        count * BYTES_A_CELL[settings.codec] + mask.pixels.size,
        "Free some space, choose another disk with -o, or use `wsi run`, which stores no pixels.",
    )
    shards = defaultdict(list)
    for top, left in (np.argwhere(coverage) * CELL).tolist():
        shards[top // SHARD, left // SHARD].append(Box.square(left, top, CELL))

    with atomic(path) as draft:
        settings.write(draft)
        chunks = ChunkedImage(draft / IMAGE, settings.codec)
        chunks.create(image.frame)

        def write_shard(place: tuple[int, int]) -> int:
            chunks.write_shard((cell, image.cell(cell)) for cell in shards[place])
            return len(shards[place])

        with progress(path.parent.name, count, "chunks") as advance:
            for written in map_ahead(write_shard, sorted(shards), workers):
                advance(written)
        write_small(draft / "mask", mask.pixels.view(np.uint8))
        write_small(draft / "coverage", coverage.view(np.uint8))
        write_small(draft / "centres", image.frame.to_level0(centres))
        write_small(draft / "working_centres", centres)
