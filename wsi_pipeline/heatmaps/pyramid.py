"""heatmap.ome.tif: a channel for each class, from 0 to 255. Where nothing was scored, all are 0."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from ..files import atomic
from ..geometry import Box, Frame
from .colours import class_colours, levels
from .raster import Raster

_TILE = 256


def write_pyramid(path: Path, raster: Raster, frame: Frame, classes: tuple[str, ...]) -> None:
    """The first level is `frame`, so it starts at the slide's corner; each next one is half."""
    halvings = max(math.ceil(math.log2(max(frame.bounds) / _TILE)), 0)
    rgba = [int.from_bytes(bytes([*c, 255]), signed=True) for c in class_colours(len(classes))]
    metadata = {
        "axes": "CYX",
        "PhysicalSizeX": frame.mpp,
        "PhysicalSizeY": frame.mpp,
        "Channel": {"Name": list(classes), "Color": rgba},
    }
    with atomic(path) as draft, tifffile.TiffWriter(draft, ome=True) as file:
        for number in range(halvings + 1):
            level = replace(frame, mpp=frame.mpp * 2**number)
            file.write(
                _encoded_tiles(raster, level),
                shape=(len(classes), level.bounds.height, level.bounds.width),
                dtype=np.uint8,
                photometric="minisblack",
                tile=(_TILE, _TILE),
                compression="zlib",
                resolution=(1e4 / level.mpp, 1e4 / level.mpp),
                resolutionunit="CENTIMETER",
                subfiletype=int(number > 0),
                subifds=None if number else halvings,
                metadata=None if number else metadata,
            )


def _encoded_tiles(raster: Raster, level: Frame) -> Iterator[bytes]:
    """Channel by channel. They are sampled together, so the later ones wait, compressed."""
    blank = bytes(imagecodecs.deflate_encode(bytes(_TILE**2)))
    later: list[list[bytes]] = [[] for _ in range(raster.classes - 1)]
    for tile in level.bounds.cells(_TILE, _TILE):
        first, *others = [
            bytes(imagecodecs.deflate_encode(plane.tobytes(), 1)) if plane.any() else blank
            for plane in _planes(raster, level, tile)
        ]
        yield first
        for waiting, encoded in zip(later, others, strict=True):
            waiting.append(encoded)
    for waiting in later:
        yield from waiting


def _planes(raster: Raster, level: Frame, tile: Box) -> np.ndarray:
    sampled = raster.seen_in(level, range(tile.top, tile.bottom), range(tile.left, tile.right))
    return np.moveaxis(levels(sampled), 2, 0)
