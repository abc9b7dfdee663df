"""Writing a patch store."""

from itertools import product
from pathlib import Path

import numpy as np
import tensorstore

from ..files import atomic, require_space
from ..geometry import Box, Boxes, Points
from ..parallel import map_ahead
from ..progress import Progress
from ..slides.resample import CELL
from ..tissue import TissueMask
from . import layout
from .windows import TissueImage, runs, touched_cells


def write_store(
    path: Path,
    image: TissueImage,
    settings: layout.Settings,
    mask: TissueMask,
    centres: Points,
    windows: Boxes,
    workers: int,
    progress: Progress,
) -> None:
    """Store the cells that `windows` touch. One thread makes each whole shard."""
    bounds = image.frame.bounds
    coverage = touched_cells(windows, bounds)
    require_space(
        path,
        int(coverage.sum()) * 3 * CELL**2 + mask.pixels.size,
        "Free some space, or choose another disk with -o.",
    )
    side = layout.SHARD // CELL
    corners = product(*(range(0, length, side) for length in coverage.shape))
    shards = {
        (row, column): cells
        for row, column in corners
        if (cells := coverage[row : row + side, column : column + side]).any()
    }

    with atomic(path) as draft:
        settings.write(draft)
        array = layout.create_image(draft, image.frame)

        def write_shard(corner: tuple[int, int]) -> int:
            box = Box.square(corner[1] * CELL, corner[0] * CELL, layout.SHARD)
            with tensorstore.Transaction() as transaction:  # the shard's file is written once
                shard = array.with_transaction(transaction)
                for run in runs(shards[corner], box.left, box.top):
                    part = run.overlap(bounds)
                    pixels = np.empty((part.height, part.width, 3), np.uint8)
                    image.fill([part], pixels, part)
                    shard[part.inside(bounds)].write(
                        pixels, can_reference_source_data_indefinitely=True
                    ).result()
            return int(shards[corner].sum())

        with progress("Tiling", int(coverage.sum()), "chunks") as advance:
            for written in map_ahead(write_shard, shards, workers):
                advance(written)
        layout.write_small(draft / "mask", mask.pixels.view(np.uint8))
        layout.write_small(draft / "coverage", coverage.view(np.uint8))
        layout.write_small(draft / "centres", image.frame.to_level0(centres))
        layout.write_small(draft / "working_centres", centres)
