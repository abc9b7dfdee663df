"""Reading a patch store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..arrays import read_small
from ..errors import StoreError, UsageError
from ..geometry import Box, Mask, Pixels, Points, windows_around
from ..tissue import TissueMask
from .chunks import ChunkedImage
from .settings import IMAGE, Settings
from .windows import TissueImage, touched_cells

if TYPE_CHECKING:
    import dask.array

_PATCHES_PER_TASK = 16


class PatchStore(TissueImage):
    """The concentric patches of one slide.

    `store[i]` gives one S×S×3 uint8 array for each of `store.sizes`, around `store.centres[i]`.
    Threads may share a store. Worker processes must be spawned, not forked.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.settings = Settings.read(self.path)
        self.frame = self.settings.frame
        self.sizes = self.settings.grid.sizes
        self._image = ChunkedImage(self.path / IMAGE, self.settings.codec)
        self.working_centres: Points = self._small("working_centres")

    @cached_property
    def centres(self) -> Points:
        """N×2: x, y in level-0 pixels."""
        return self.frame.to_level0(self.working_centres)

    @cached_property
    def mask(self) -> TissueMask:
        return TissueMask(self._small("mask") > 0, self.settings.mask_mpp)

    def __len__(self) -> int:
        return len(self.working_centres)

    def __getitem__(self, index: int) -> tuple[Pixels, ...]:
        centre = self.working_centres[index]
        outer = Box.around(centre, max(self.sizes))
        pixels = self.read(outer)
        return tuple(pixels[Box.around(centre, size).inside(outer)].copy() for size in self.sizes)

    def __iter__(self) -> Iterator[tuple[Pixels, ...]]:
        return (self[index] for index in range(len(self)))

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        return type(self), (self.path.absolute(),)

    def patches(self, size: int) -> "dask.array.Array":
        """All patches of one size, as a lazy N×size×size×3 array."""
        import dask.array

        if size <= 0 or size % 2 or not self.covers(self.working_centres, size):
            raise UsageError(
                f"{self.path}: has no patches of {size} px. Choose an even size up to"
                f" {max(self.sizes)}, or tile again with --sizes."
            )
        arrays: Any = dask.array
        centres = arrays.from_array(self.working_centres, chunks=(_PATCHES_PER_TASK, 2))
        lazy: dask.array.Array = centres.map_blocks(
            self.stack,
            size,
            drop_axis=1,
            new_axis=(1, 2, 3),
            chunks=(centres.chunks[0], size, size, 3),
            meta=np.empty((0, 0, 0, 0), np.uint8),
        )
        return lazy

    def stack(self, centres: Points, size: int) -> Pixels:
        """The windows of `size` around working-frame centres, as N×size×size×3."""
        stack = np.empty((len(centres), size, size, 3), np.uint8)
        for patch, centre in zip(stack, centres, strict=True):
            patch[:] = self.read(Box.around(centre, size))
        return stack

    def covers(self, centres: Points, size: int) -> bool:
        """Whether every pixel of these windows was stored."""
        needed = touched_cells(windows_around(centres, size), self.frame.bounds)
        return not (needed & ~self._coverage).any()

    def fill(self, parts: Sequence[Box], target: Pixels, target_box: Box) -> None:
        with self._reading():
            self._image.read(parts, target, target_box)

    @cached_property
    def _coverage(self) -> Mask:
        return self._small("coverage") > 0

    def _small(self, name: str) -> np.ndarray:
        with self._reading():
            return read_small(self.path / name)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tensorstore's only kind
            raise StoreError(
                f"{self.path}: the pixels asked for are damaged or were never stored."
                " Run `wsi tile --force` again."
            ) from error
