"""Boxes and the two frames they live in.

*Level-0* pixels are the slide's own, with the origin at the top left. *Working* pixels share that
origin and are square, at a stated µm/px. Coordinates name pixel edges, so pixel i spans [i, i+1).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, with the channel last."""
Points = NDArray[np.int64]
"""N×2: x, y."""
Boxes = NDArray[np.int64]
"""N×4: left, top, right, bottom."""
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating]


class Box(NamedTuple):
    """A rectangle of whole pixels that excludes its right and bottom edges."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def square(cls, left: int, top: int, size: int) -> Self:
        return cls(left, top, left + size, top + size)

    @classmethod
    def around(cls, centre: Points, size: int) -> Self:
        return cls(*windows_around(centre, size).tolist())

    @classmethod
    def enclosing(cls, boxes: Boxes) -> Self:
        return cls(*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())

    @property
    def width(self) -> int:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> int:
        return max(self.bottom - self.top, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    def overlap(self, other: "Box") -> "Box":
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, max(right, left), max(bottom, top))

    def inside(self, outer: "Box") -> tuple[slice, slice]:
        """This box's rows and columns in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def cells(self, width: int, height: int) -> Iterator["Box"]:
        """The cells that this box touches, row by row, on a grid that starts at the origin."""
        if not self.area:
            return
        for top in range(self.top // height * height, self.bottom, height):
            for left in range(self.left // width * width, self.right, width):
                yield Box(left, top, left + width, top + height)


def windows_around(centres: Points, size: int) -> Boxes:
    return np.hstack([centres - size // 2, centres + size // 2])


def paste(source: Pixels, source_box: Box, target: Pixels, target_box: Box) -> None:
    """Copy whatever part of `source` falls on `target`."""
    shared = source_box.overlap(target_box)
    if shared.area:
        target[shared.inside(target_box)] = source[shared.inside(source_box)]


def white(box: Box) -> Pixels:
    return np.full((box.height, box.width, 3), 255, np.uint8)


@dataclass(frozen=True)
class Frame:
    """The working frame of one slide."""

    slide_size: tuple[int, int]
    """Width and height in level-0 pixels."""
    slide_mpp: tuple[float, float]
    """µm per level-0 pixel, along x and y."""
    mpp: float
    """µm per working pixel."""
    origin: tuple[int, int] = (0, 0)
    """Where the scanned area starts, in level-0 pixels. Only QuPath counts from there."""

    @property
    def scale(self) -> tuple[float, float]:
        """Level-0 pixels per working pixel, along x and y."""
        return self.mpp / self.slide_mpp[0], self.mpp / self.slide_mpp[1]

    @property
    def bounds(self) -> Box:
        """The slide in working pixels, with a last partial pixel counted."""
        width, height = np.round(np.divide(self.slide_size, self.scale), 6)
        return Box(0, 0, math.ceil(width), math.ceil(height))

    @property
    def microns(self) -> tuple[float, float]:
        """Width and height of `bounds` in µm."""
        return self.bounds.width * self.mpp, self.bounds.height * self.mpp

    def to_level0(self, working: Points | Boxes) -> Points | Boxes:
        return np.asarray(np.rint(working * np.resize(self.scale, working.shape[-1])), np.int64)
