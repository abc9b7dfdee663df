"""regions.geojson, as QuPath imports it."""

import json
from collections.abc import Sequence
from pathlib import Path

import shapely

from ..files import write_text
from ..geometry import Frame
from .colours import class_colours
from .regions import Region


def write_geojson(
    path: Path, regions: Sequence[Region], frame: Frame, classes: tuple[str, ...]
) -> None:
    """QuPath counts from the corner of the scanned area, and needs a colour beside a class."""
    colours = class_colours(len(classes)).tolist()
    outlines = shapely.transform(
        [region.outline for region in regions], lambda points: (points - frame.origin).round(2)
    )
    features = [
        {
            "type": "Feature",
            "geometry": json.loads(geometry),
            "properties": {
                "objectType": "annotation",
                "classification": {
                    "name": classes[region.class_index],
                    "color": colours[region.class_index],
                },
                "measurements": {
                    "area_mm2": round(region.area_mm2, 6),
                    "longest_diameter_mm": round(region.diameter_mm, 4),
                    "peak_probability": round(region.peak, 6),
                },
            },
        }
        for region, geometry in zip(regions, shapely.to_geojson(outlines), strict=True)
    ]
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}))
