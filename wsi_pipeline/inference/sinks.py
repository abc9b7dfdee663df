"""Where a model's outputs on a slide go: the table, the map of pixels, the embeddings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..exports.coordinates import Patching
from ..files import atomic
from ..models.card import Inputs
from ..predictions import Predictions, window_probabilities
from .engine import Sink
from .executors import Outputs
from .sources import Plan


def table_sink(table: Predictions) -> Sink:
    def fill(numbers: list[int], outputs: Outputs) -> None:
        table.probabilities[numbers] = outputs.probabilities

    return fill


@contextmanager
def pixel_map_sink(path: Path, table: Predictions, plan: Plan, inputs: Inputs) -> Iterator[Sink]:
    """The table is filled from the finished map, so that the two never disagree."""
    from ..heatmaps.pixel_map import PixelMap
    from .blending import Blender

    with atomic(path) as draft:
        target = PixelMap.create(draft, plan.frame, inputs.map_step)
        blender = Blender(plan.windows, plan.frame.bounds, inputs.map_step, target.write)

        def blend(numbers: list[int], outputs: Outputs) -> None:
            for number, probabilities in zip(numbers, outputs.probabilities, strict=True):
                blender.add(number, probabilities)

        yield blend
        table.probabilities[:] = window_probabilities(blender.peaks[:, None, None])


@contextmanager
def features_sink(path: Path, patching: Patching, model: str) -> Iterator[Sink]:
    """`features` and `coords`, as CLAM and TRIDENT read them. Rows are those of the table."""
    with patching.file(path, patching.trident_attributes()) as file:

        def features(width: int) -> Any:
            if "features" not in file:
                created = file.create_dataset("features", (len(patching.boxes), width), np.float32)
                created.attrs.update(name=patching.name, encoder=model)
            return file["features"]

        def store(numbers: list[int], outputs: Outputs) -> None:
            rows = features(outputs.embeddings.shape[1])
            order = np.argsort(numbers)
            rows[np.take(numbers, order)] = outputs.embeddings[order]

        yield store
        features(0)  # for a slide without tissue
