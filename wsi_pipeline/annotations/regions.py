"""From named shapes to one area for each class."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from ..errors import DataError
from ..geometry import Boxes, Floats, Frame
from ..tables import same_name
from .formats import EXCLUSION, UNNAMED, Shape, read_shapes

EXCLUDE, IGNORE = "exclude", "ignore"
# The words of Camelyon16, Camelyon17 and QuPath.
_LESION = {"_0", "_1", "tumor", "tumour", "metastases", "metastasis"}
EXCLUSIONS = {"_2", same_name(EXCLUSION), EXCLUDE}
_NOT_LESION = EXCLUSIONS | {"normal", "negative"}
_MIN_SHARE_ON_SLIDE = 0.5  # an outline may overshoot the edge, but not by more than this


@dataclass(frozen=True)
class Annotation:
    areas: dict[str, shapely.Geometry]
    """For each class but the background, in level-0 pixels, with exclusions subtracted."""

    def shares(self, name: str, boxes: Boxes) -> Floats:
        """The share of each box that the class covers."""
        windows, covered = shapely.box(*boxes.T), np.zeros(len(boxes))
        parts = shapely.get_parts(self.areas.get(name, shapely.Polygon()))
        tree = shapely.STRtree(windows)
        for part in parts:
            inside = tree.query(part, "contains")
            border = np.setdiff1d(tree.query(part, "intersects"), inside)
            covered[inside] = shapely.area(windows[inside])
            for number in border:
                covered[number] += shapely.clip_by_rect(part, *boxes[number]).area
        return np.asarray(covered / shapely.area(windows))


def read_annotation(
    path: Path, frame: Frame, lesion_class: str, classes: tuple[str, ...], groups: Mapping[str, str]
) -> Annotation:
    """`classes` starts with the background. `groups` maps names to a class, exclude or ignore."""
    shapes = [shape for shape in read_shapes(path, frame) if shape.area.area > 0]
    meanings = dict.fromkeys(_LESION, lesion_class) | dict.fromkeys(_NOT_LESION, EXCLUDE)
    if {shape.group for shape in shapes} <= {UNNAMED, EXCLUSION}:
        meanings[same_name(UNNAMED)] = lesion_class  # beside named groups it could mean anything
    targets = {same_name(name): name for name in (*classes, EXCLUDE, IGNORE)}
    meanings |= targets
    for group, target in groups.items():
        if same_name(target) not in targets:
            raise DataError(f"--group {group}={target}: choose from {', '.join(targets.values())}.")
        meanings[same_name(group)] = targets[same_name(target)]
    if unknown := sorted({s.group for s in shapes if same_name(s.group.strip()) not in meanings}):
        raise DataError(
            f"{path}: has unknown groups: {', '.join(map(repr, unknown))}. Map each to a class, to"
            f" {EXCLUDE} or to {IGNORE}, as in --group {unknown[0]!r}={IGNORE}."
        )

    by_meaning = defaultdict(list)
    for shape in shapes:
        if (meaning := meanings[same_name(shape.group.strip())]) != IGNORE:
            area = require_on_slide(path, shape, frame)
            by_meaning[EXCLUDE if meaning == classes[0] else meaning].append(area)
    excluded = shapely.union_all(by_meaning[EXCLUDE])
    areas = {name: shapely.union_all(by_meaning[name]).difference(excluded) for name in classes[1:]}
    return Annotation({name: area for name, area in areas.items() if area.area > 0})


def require_on_slide(path: Path, shape: Shape, frame: Frame) -> shapely.Geometry:
    """The shape, less what overshoots the slide's edge."""
    on_slide = shape.area.intersection(shapely.box(0, 0, *frame.slide_size))
    if on_slide.area < _MIN_SHARE_ON_SLIDE * shape.area.area:
        left, top, *_ = shape.area.bounds
        raise DataError(
            f"{path}: an outline at x={left:.0f}, y={top:.0f} lies outside its slide. Check that"
            " they belong together."
        )
    return on_slide
