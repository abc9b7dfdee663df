"""PNG, JPEG and other plain images, held in memory."""

from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import SlideError
from ..geometry import Box, Pixels
from .base import Level, Slide, shrink
from .colour import not_rgb, on_white

_TILE = 512


class ImageSlide(Slide):
    """Its dpi is ignored: cameras and editors write one whatever the optics were."""

    reader = "plain image"

    def __init__(self, path: Path, input_mpp: float | None) -> None:
        self._pixels = read_image(path, grey=False)
        level = Level(0, (self._pixels.shape[1], self._pixels.shape[0]), (1, 1), (_TILE, _TILE))
        super().__init__(path, [level], None, input_mpp)
        self.held_whole = True

    @classmethod
    def try_open(cls, path: Path, input_mpp: float | None) -> Self | None:
        try:
            return cls(path, input_mpp)
        except SlideError as error:
            if isinstance(error.__cause__, UnidentifiedImageError):
                return None
            raise

    def _read_tile(self, level: Level, tile: Box) -> Pixels:
        top, left = tile.top * level.shrink, tile.left * level.shrink
        return shrink(self._pixels[top : top + _TILE, left : left + _TILE], level.shrink)


def image_size(path: Path) -> tuple[int, int]:
    try:
        with Image.open(path) as image:
            return image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise SlideError(f"{path}: cannot be read as an image. Replace or remove it.") from error


def read_image(path: Path, grey: bool = True) -> Pixels:
    try:
        with Image.open(path) as image:
            stack = image.format == "TIFF" and getattr(image, "n_frames", 1) > 1
            if stack or image.mode.startswith(("I", "F") if grey else ("I", "F", "L", "1")):
                raise not_rgb(path)
            if image.has_transparency_data:
                return on_white(image.convert("RGBA"))
            return np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise SlideError(
            f"{path}: cannot be read as an image ({error}). Copy it again, or convert it to a"
            " tiled RGB TIFF."
        ) from error
