"""Every vendor format that the direct path leaves alone."""

from pathlib import Path
from typing import Self

import openslide

from ..errors import SlideError
from ..geometry import Box, Pixels
from . import dicom
from .base import Level, Slide, shrink, true_downsample
from .colour import on_white

# Above level 0, OpenSlide resamples according to where a read starts. Reading on one fixed grid
# makes a pixel's value independent of the region that was asked for.
_TILE = 512


class OpenSlideSlide(Slide):
    reader = "OpenSlide"

    def __init__(
        self, path: Path, input_mpp: float | None = None, file: Path | None = None
    ) -> None:
        try:
            self._slide = slide = openslide.OpenSlide(file or path)
        except openslide.OpenSlideError as error:
            raise SlideError(
                f"{path}: cannot be opened ({error}). Copy it again, or convert it to OME-TIFF."
            ) from error
        levels = [
            Level(index, size, true_downsample(slide.dimensions, size), (_TILE, _TILE))
            for index, size in enumerate(slide.level_dimensions)
        ]
        left, top = (int(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = left, top
        x, y = (slide.properties.get(f"openslide.mpp-{axis}") for axis in "xy")
        super().__init__(path, levels, (float(x), float(y)) if x and y else None, input_mpp)

    @classmethod
    def try_open(cls, path: Path, input_mpp: float | None) -> Self | None:
        file = dicom.only_series(path) if path.is_dir() else path
        return (
            cls(path, input_mpp, file) if file and openslide.OpenSlide.detect_format(file) else None
        )

    def _read_tile(self, level: Level, tile: Box) -> Pixels:
        # OpenSlide divides the origin by its own idea of the downsample, not by the true one.
        step = self._slide.level_downsamples[level.index] * level.shrink
        origin = round(tile.left * step), round(tile.top * step)
        try:
            region = self._slide.read_region(origin, level.index, (_TILE, _TILE))
        except openslide.OpenSlideError as error:
            raise self._corrupt(level, tile, error) from error
        return shrink(on_white(region), level.shrink)

    def close(self) -> None:
        super().close()
        self._slide.close()
