"""Connected regions in which a class's probability reaches a threshold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from ..geometry import Floats, Frame, Points
from .raster import Raster

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Region:
    class_index: int
    outline: shapely.Geometry
    """In level-0 pixels, along the edges of the raster's cells."""
    area_mm2: float
    diameter_mm: float
    peak: float


def find_regions(raster: Raster, frame: Frame, class_index: int, threshold: float) -> list[Region]:
    """Largest first. Cells belong together if they share a side."""
    pieces = list(_trace(raster, class_index, threshold))
    if not pieces:
        return []
    borders, seeds, highest = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    # Holes come out as faces too, but only a region holds seeds.
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(borders.reshape(-1, 2, 2))))
    owners, owned = shapely.STRtree(shapely.points(seeds + 0.5)).query(faces, "contains")
    peaks = np.full(len(faces), -1.0)
    np.maximum.at(peaks, owners, highest[owned])

    def to_level0(corners: Floats) -> Floats:
        columns, rows = corners.astype(int).T
        return np.column_stack([raster.x_edges[columns], raster.y_edges[rows]])

    outlines = shapely.transform(shapely.simplify(faces[peaks >= 0], 0), to_level0)
    slide = shapely.box(0, 0, *frame.slide_size)
    beyond = ~shapely.covers(slide, outlines)
    outlines[beyond] = shapely.buffer(shapely.intersection(outlines[beyond], slide), 0)
    millimetres = shapely.transform(outlines, lambda points: points * frame.slide_mpp / 1000)
    regions = [
        Region(class_index, outline, physical.area, _diameter(physical), float(peak))
        for outline, physical, peak in zip(outlines, millimetres, peaks[peaks >= 0], strict=True)
        if not outline.is_empty
    ]
    return sorted(regions, key=lambda region: -region.area_mm2)


def _trace(
    raster: Raster, class_index: int, threshold: float
) -> Iterator[tuple[Points, Points, Floats]]:
    """Band by band: the lines that border the cells over the threshold; and for each run of such
    cells in a row, its first one and its highest probability."""
    height, width = len(raster.y_edges) - 1, len(raster.x_edges) - 1
    if min(height, width) < 1:
        return
    above, band = np.zeros((1, width), bool), max(_CELLS_AT_ONCE // width, 1)
    for top in range(0, height, band):
        rows = np.arange(top, min(top + band, height))
        values = raster.cells(rows, np.arange(width))[..., class_index]
        inside = values >= np.float32(threshold)
        last = np.zeros((int(rows[-1] == height - 1), width), bool)
        steps = np.diff(np.vstack([above, inside, last]).view(np.int8), axis=0)
        above = inside[-1:]
        # Upper and lower borders apart, so that lines end where two cells meet at a corner.
        level = [_runs(steps == sign, top) for sign in (1, -1)]
        y, left, right = _runs(inside, top)
        lines = [np.column_stack([x0, row, x1, row]) for row, x0, x1 in level]
        lines += [np.column_stack([x, y, x, y + 1]) for x in (left, right)]
        if len(y):
            highest = np.maximum.reduceat(
                np.where(inside, values, 0).ravel(), (y - top) * width + left
            )
        else:
            highest = np.empty(0, np.float32)
        yield np.vstack(lines), np.column_stack([left, y]), highest


def _runs(cells: np.ndarray, top: int) -> tuple[Points, Points, Points]:
    """The row, the start and the end of each unbroken stretch."""
    rows, columns = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
    return top + rows[::2], columns[::2], columns[1::2]


def _diameter(area: shapely.Geometry) -> float:
    corners = shapely.get_coordinates(area.convex_hull)
    return float(np.linalg.norm(corners[:, None] - corners, axis=2).max(initial=0))
