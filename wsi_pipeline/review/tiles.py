"""One slide and its heatmaps, as tiles at every zoom."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry
from ..cohort.results import Results
from ..errors import SlideError
from ..geometry import Box, Frame
from ..heatmaps.colours import SCALE, class_colours, class_layer, levels
from ..heatmaps.products import open_raster
from ..heatmaps.raster import Raster
from ..pictures import encode_image
from ..predictions import Predictions
from ..slides import Slide, open_slide
from ..slides.image import ImageSlide
from ..slides.resample import CELL, Resampled
from ..summary import Summary

_HOTSPOTS = 50


@dataclass(frozen=True)
class _Scores:
    summary: Summary
    table: Predictions
    raster: Raster


class Zoomable:
    """Zoom 0 is one tile, and each next one is twice as fine, down to the slide's own pixels."""

    def __init__(self, entry: Entry, folder: SlideFolder) -> None:
        self._folder, self._record = folder, folder.require_fresh(entry)
        self._finest = replace(self._record.frame, mpp=min(self._record.frame.slide_mpp))
        self._depth = max(math.ceil(math.log2(max(self._finest.bounds) / CELL)), 0)
        self._overview = ImageSlide(folder.overview_picture, None)
        self._slide: Slide | None = None
        self._notice = ""
        try:
            self._slide = open_slide(entry.path, entry.input_mpp)
        except SlideError as error:
            self._notice = f"Only the overview can be shown. {error}"
        self._load = lru_cache(4)(self._read_scores)

    def describe(self) -> dict[str, Any]:
        summaries = [results.summary() for results in self._folder.all_results()]
        models = [
            {
                "name": card.name,
                "purpose": card.purpose,
                "classes": card.classes,
                "colours": class_colours(len(card.classes)).tolist(),
                "window": card.inputs.labelled * summary.mpp / self._finest.mpp,
            }
            for summary in summaries
            if (card := summary.card).classes
        ]
        return {
            "id": self._folder.path.name,
            "size": self._finest.slide_size,
            "scale": self._finest.scale,
            "mpp": self._finest.mpp,
            "depth": self._depth,
            "notice": self._notice,
            "colour_scale": SCALE.tolist(),
            "models": models,
        }

    def tile(self, zoom: int, column: int, row: int) -> bytes:
        frame, box = self._place(min(zoom, self._depth), column, row)
        slide, coarse = self._slide, self._record.overview_mpp
        if slide is None or frame.mpp >= coarse:  # few slides have a level as coarse as this
            slide, frame = self._overview, Frame(self._overview.size, (coarse, coarse), frame.mpp)
        return encode_image(Resampled(slide, frame).cell(box), ".jpg")

    def heat(self, model: str, shown: int | None, zoom: int, column: int, row: int) -> bytes:
        """Red is the probability and green the class. What was not scored is clear."""
        frame, box = self._place(zoom, column, row)
        rows, columns = range(box.top, box.bottom), range(box.left, box.right)
        classes, values = class_layer(
            self._scores(model).raster.seen_in(frame, rows, columns), shown
        )
        scored = np.zeros(values.shape, bool)
        on_slide = box.overlap(frame.bounds).inside(box)
        scored[on_slide] = np.isfinite(values[on_slide])
        planes = levels(values), classes, np.zeros_like(classes), 255 * scored
        return encode_image(np.dstack(planes).astype(np.uint8), ".png")

    def probabilities(self, model: str, x: int, y: int) -> dict[str, float]:
        scores = self._scores(model)
        found = scores.raster.sample(np.array([x + 0.5]), np.array([y + 0.5]))[0, 0]
        if not (np.isfinite(found).all() and Box.square(x, y, 1).overlap(self._level0).area):
            return {}
        return dict(zip(scores.table.classes, found.tolist(), strict=True))

    def hotspots(self, model: str, shown: int | None) -> list[dict[str, Any]]:
        """Of the class shown, or else of the one that gives the slide its score."""
        table, index = self._scores(model).table, -1 if shown is None else shown
        return [table.spot(n, index).model_dump() for n in table.hotspots(index, _HOTSPOTS)]

    @property
    def _level0(self) -> Box:
        return Box(0, 0, *self._finest.slide_size)

    def _place(self, zoom: int, column: int, row: int) -> tuple[Frame, Box]:
        frame = replace(self._finest, mpp=self._finest.mpp * 2.0 ** (self._depth - zoom))
        return frame, Box.square(column * CELL, row * CELL, CELL)

    def _scores(self, model: str) -> _Scores:
        """Read again once a job has replaced them."""
        (results,) = self._folder.all_results(model)
        return self._load(results.path, results.predictions.stat().st_mtime_ns)

    @staticmethod
    def _read_scores(path: Path, version: int) -> _Scores:
        results = Results(path)
        summary = results.summary()
        return _Scores(summary, results.table(summary), open_raster(results, summary))
