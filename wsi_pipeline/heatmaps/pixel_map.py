"""A segmenter's raster, on disk: 0 is not scored, and 1 to 255 are probabilities from 0 to 1."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from .. import arrays
from ..errors import StoreError
from ..geometry import Box, Floats, Frame, Points
from .raster import Raster

CHUNK = 256
_LEVELS = 254
_SECOND = np.concatenate([[np.nan], np.arange(_LEVELS + 1) / _LEVELS])
_PROBABILITIES = np.column_stack([1 - _SECOND, _SECOND]).astype(np.float32)


class PixelMap(Raster):
    classes = 2

    def __init__(self, path: Path, metadata: dict[str, Any] | None = None) -> None:
        self._path = path
        try:
            self._array = arrays.open_array(path, metadata, sparse=True)
            across, down = self._array.spec().to_json()["metadata"]["attributes"]["level0_pixels"]
        except (KeyError, ValueError) as error:
            raise self._damaged() from error
        height, width = self._array.shape
        self.x_edges, self.y_edges = np.arange(width + 1) * across, np.arange(height + 1) * down

    @classmethod
    def create(cls, path: Path, frame: Frame, step: int) -> Self:
        """A cell is `step` working pixels wide."""
        shape = -(-frame.bounds.height // step), -(-frame.bounds.width // step)
        metadata = arrays.array_metadata(shape, "uint8", (8 * CHUNK,) * 2, (CHUNK,) * 2)
        size = [step * scale for scale in frame.scale]
        return cls(path, metadata | {"attributes": {"level0_pixels": size}})

    def write(self, box: Box, probabilities: Floats) -> None:
        levels = np.nan_to_num(np.rint(probabilities * _LEVELS) + 1).astype(np.uint8)
        self._array[box.top : box.bottom, box.left : box.right].write(levels).result()

    def cells(self, rows: Points, columns: Points) -> Floats:
        # A row of chunks at a time, since the cells may be spread over the whole map.
        bands = np.split(rows, np.flatnonzero(np.diff(rows // CHUNK)) + 1)
        levels = np.vstack([self._levels(band, columns) for band in bands])
        return _PROBABILITIES.take(levels, 0)

    def _levels(self, rows: Points, columns: Points) -> np.ndarray:
        try:
            part = self._array[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].read().result()
        except ValueError as error:
            raise self._damaged() from error
        return np.asarray(part.take(rows - rows[0], 0).take(columns - columns[0], 1))

    def _damaged(self) -> StoreError:
        return StoreError(f"{self._path}: is missing or damaged. Run `wsi infer --force` again.")
