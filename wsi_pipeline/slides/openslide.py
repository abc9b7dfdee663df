"""Every vendor format that the direct path leaves alone."""

from pathlib import Path
from typing import Self

import numpy as np
import openslide
from PIL import Image

from ..errors import SlideError
from ..geometry import Box, Pixels
from .base import Level, Slide, shrink, true_downsample

# Above level 0, OpenSlide resamples according to where a read starts. Reading on one fixed grid
# makes a pixel's value independent of the region that was asked for.
_TILE = 512


class OpenSlideSlide(Slide):
    reader = "OpenSlide"

    def __init__(self, path: Path, input_mpp: float | None = None) -> None:
        try:
            self._slide = slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise SlideError(f"{path}: cannot be opened ({error}). Copy it again.") from error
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
        return cls(path, input_mpp) if openslide.OpenSlide.detect_format(path) else None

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


def on_white(image: Image.Image) -> Pixels:
    """What was not scanned is transparent, and counts as glass."""
    background = Image.new("RGB", image.size, "white")
    background.paste(image, mask=image)
    return np.asarray(background)
