"""Choosing the slide among the images that an OME file holds."""

import re
from collections.abc import Sequence

from ..errors import SlideError
from ..remote import Location

_ASSOCIATED = re.compile(r"\b(label|macro|overview|thumbnail|preview)( image)?$", re.I)


def choose_scene(path: Location, names: Sequence[str], sizes: Sequence[tuple[int, int]]) -> int:
    """Labels can show a patient's name, and are never chosen. A second scene is never dropped."""
    scenes = [number for number, name in enumerate(names) if not _ASSOCIATED.search(name)]
    if not scenes:
        raise SlideError(f"{path}: holds only a label or an overview. Export the scan itself.")
    chosen = max(scenes, key=sizes.__getitem__)
    width, height = sizes[chosen]
    for other in set(scenes) - {chosen}:
        # Bio-Formats can write a pyramid's levels as images of their own.
        factor = width / sizes[other][0]
        if factor < 1.9 or abs(height / factor - sizes[other][1]) > 2:
            raise SlideError(f"{path}: holds {len(scenes)} scenes. Export each to its own file.")
    return chosen


def unless_placeholder(x: float, y: float) -> tuple[float, float] | None:
    """Writers of OME that do not know the pixel size put exactly 1 µm."""
    return None if x == y == 1 else (x, y)
