"""Where the windows go."""

from dataclasses import dataclass

import numpy as np

from ..errors import UsageError
from ..geometry import Boxes, Frame, Points, windows_around
from ..tissue import TissueMask

SIZES = (256, 512, 768)
STRIDE = 512
MIN_TISSUE = 0.01
_MIN_STRIDE, _MAX_SIZE = 16, 8192
_SMALL_WINDOW = 256
_AT_ONCE = 2**16  # lattice points, which bounds the memory


@dataclass(frozen=True)
class Grid:
    """Concentric windows on a lattice that starts at the slide's corner. In working pixels."""

    sizes: tuple[int, ...] = SIZES
    stride: int = STRIDE
    min_tissue: float = MIN_TISSUE
    """The share of tissue that keeps a window."""

    def __post_init__(self) -> None:
        if not self.sizes or any(size % 2 or not 0 < size <= _MAX_SIZE for size in self.sizes):
            raise UsageError(
                f"--sizes must be even numbers up to {_MAX_SIZE}, such as 256,512,768, so that"
                " the windows share a centre."
            )
        if self.stride < _MIN_STRIDE:
            raise UsageError(f"--stride must be at least {_MIN_STRIDE}, not {self.stride}.")
        if not 0 <= self.min_tissue <= 1:
            raise UsageError(f"--min-tissue is a share from 0 to 1, not {self.min_tissue:g}.")

    @property
    def middle_size(self) -> int:
        return sorted(self.sizes)[len(self.sizes) // 2]

    def centres(self, frame: Frame, mask: TissueMask, labelled: int | None = None) -> Points:
        """Row by row, the centres whose `labelled` window (the middle size) has enough tissue."""
        xs, ys = (np.arange(0, end, self.stride) + self.stride // 2 for end in frame.bounds[2:])
        kept = []
        for rows in np.array_split(ys, len(xs) * len(ys) // _AT_ONCE + 1):
            lattice = np.stack(np.meshgrid(xs, rows), axis=-1).reshape(-1, 2)
            windows = windows_around(lattice, labelled or self.middle_size)
            share = mask.share(windows * frame.mpp, frame.microns)
            kept.append(lattice[(share > 0) & (share >= self.min_tissue)])
        return np.vstack(kept)

    def worth_storing(self, centres: Points, frame: Frame, mask: TissueMask) -> Boxes:
        """The largest windows; and unless the grid only samples the tissue, all that a model with
        windows of up to 256 px could ask for on a grid of its own."""
        windows = windows_around(centres, max(self.sizes))
        if self.stride > self.middle_size or self.min_tissue > MIN_TISSUE:
            return windows
        on_tissue = Grid((_SMALL_WINDOW,), _SMALL_WINDOW, 0).centres(frame, mask)
        return np.vstack([windows, windows_around(on_tissue, 3 * _SMALL_WINDOW)])
