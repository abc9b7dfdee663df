"""The interface of a slide. A reader supplies levels and tiles; regions are assembled here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import ClassVar, Self

import cv2
import numpy as np
from cachetools import LRUCache

from ..errors import SlideError
from ..geometry import Box, Frame, Pixels, paste, white
from ..remote import Location
from .resolution import checked_mpp, require_fine_enough

_CACHE_BYTES = 56 * 2**20  # several blocks of tiles, so that neighbours share their borders
_MAX_SIDE, _MAX_UNTILED = 2_000_000, 1_000_000_000  # px
_MAX_ENLARGEMENT = 1.05  # a level this little too coarse is better than four times the pixels


@dataclass(frozen=True)
class Level:
    """One image of the pyramid."""

    index: int
    size: tuple[int, int]
    downsample: tuple[float, float]
    """Level-0 pixels per pixel, along x and y."""
    tile: tuple[int, int]
    shrink: int = 1
    """Above 1, this is the stored level `index` with each tile averaged down by that factor."""

    def halved(self) -> "Level":
        (width, height), (x, y), (tile_width, tile_height) = self.size, self.downsample, self.tile
        return replace(
            self,
            size=(width // 2, height // 2),
            downsample=(2 * x, 2 * y),
            tile=(tile_width // 2, tile_height // 2),
            shrink=2 * self.shrink,
        )


class Slide(ABC):
    """An open slide. Any number of threads may read it at once."""

    reader: ClassVar[str]
    origin: tuple[int, int] = (0, 0)
    """Where the scanned area starts, in level-0 pixels."""

    def __init__(
        self,
        path: Location,
        levels: list[Level],
        stated_mpp: tuple[float, float] | None,
        input_mpp: float | None,
    ) -> None:
        self.path = path
        self.levels = levels
        self.stated_mpp = stated_mpp
        """What the file says, plausible or not."""
        self._input_mpp = input_mpp
        _require_within_limits(path, levels)
        (width, height), tile = levels[0].size, levels[0].tile
        # Every block needs strips of the whole width, so they are all kept.
        self.held_whole = tile[0] >= width
        room = 4 * width * height if self.held_whole else 8 * 3 * tile[0] * tile[1]
        self._tiles: LRUCache[object, Pixels] = LRUCache(
            max(_CACHE_BYTES, room), getsizeof=lambda pixels: pixels.size
        )
        self._lock = Lock()

    @classmethod
    @abstractmethod
    def try_open(cls, path: Path, input_mpp: float | None) -> Self | None:
        """Open the file, or return None where it is for another reader."""

    @abstractmethod
    def _read_tile(self, level: Level, tile: Box) -> Pixels:
        """One cell of the level's tile grid. What lies beyond the level's edge is ignored."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in level-0 pixels."""
        return self.levels[0].size

    @property
    def mpp(self) -> tuple[float, float]:
        """µm per level-0 pixel along x and y. Raises where it is unknown or implausible."""
        return checked_mpp(self.path, self.stated_mpp, self._input_mpp)

    def frame(self, mpp: float) -> Frame:
        require_fine_enough(self.path, self.mpp, mpp)
        return Frame(self.size, self.mpp, mpp, self.origin)

    def level_for(self, scale: tuple[float, float]) -> Level:
        """The cheapest level that holds the detail for pixels of `scale` level-0 pixels."""

        def fine_enough(level: Level) -> bool:
            return bool(np.all(np.divide(level.downsample, scale) <= _MAX_ENLARGEMENT))

        level = min(filter(fine_enough, self.levels), key=lambda c: c.size, default=self.levels[0])
        while not (level.tile[0] % 2 or level.tile[1] % 2) and fine_enough(level.halved()):
            level = level.halved()
        return level

    def read(self, box: Box, level: Level | None = None) -> Pixels:
        """The pixels of `box`, given in the level's own pixels; white beyond the edges."""
        level = level or self.levels[0]
        region = white(box)
        within = box.overlap(Box(0, 0, *level.size))
        for tile in within.cells(*level.tile):
            paste(self._cached_tile(level, tile), tile, region[within.inside(box)], within)
        return region

    def close(self) -> None:
        self._tiles.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _cached_tile(self, level: Level, tile: Box) -> Pixels:
        # Not `cachedmethod`, whose reference cycle keeps a dropped slide's tiles in memory.
        key = level.index, level.shrink, tile
        with self._lock:
            pixels = self._tiles.get(key)
        if pixels is None:
            pixels = self._read_tile(level, tile)
            with self._lock:
                self._tiles[key] = pixels
        return pixels

    def _corrupt(self, level: Level, tile: Box, cause: object) -> SlideError:
        x, y = round(tile.left * level.downsample[0]), round(tile.top * level.downsample[1])
        return SlideError(
            f"{self.path}: the tile at x={x}, y={y} is corrupt ({cause}). Copy or scan it again."
        )


def _require_within_limits(path: Location, levels: list[Level]) -> None:
    """A damaged header must not be able to claim all memory or time."""
    for level in levels:
        (width, height), (across, down) = level.size, level.tile
        if not (0 < min(width, height, across, down) <= max(width, height) <= _MAX_SIDE):
            raise SlideError(
                f"{path}: claims {width:,} × {height:,} px, and the limit is {_MAX_SIDE:,} a side."
                " Its header is probably damaged; copy it again."
            )
        if max(across * down, width * height * (across >= width)) > _MAX_UNTILED:
            raise SlideError(
                f"{path}: has more than {_MAX_UNTILED:,} pixels that are not cut into small tiles."
                " Convert it to a tiled, pyramidal TIFF."
            )


def shrink(pixels: Pixels, factor: int) -> Pixels:
    """Average squares of `factor` pixels, dropping a partial last row and column."""
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    if factor == 1 or not (height and width):
        return pixels[:height, :width]
    whole = pixels[: height * factor, : width * factor]
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def true_downsample(
    base: tuple[int, int], size: tuple[int, int], tile: tuple[int, int] = (1, 1)
) -> tuple[float, float]:
    """A level's factor. Rounded or tile-padded sizes make the plain ratio drift from it."""
    ratios = base[0] / size[0], base[1] / size[1]
    longest = ratios[int(base[1] > base[0])]
    power_of_two = 2 ** int(np.ceil(np.log2(longest)))
    if np.all(np.abs(np.divide(base, whole := max(round(longest), 1)) - size) < 1):
        return float(whole), float(whole)
    if np.all(np.ceil(np.divide(base, power_of_two) / tile) * tile == size):
        return float(power_of_two), float(power_of_two)
    return ratios
