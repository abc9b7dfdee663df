"""Each file format's shapes, in level-0 pixels, with the names that their author gave them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree

from ..errors import DataError
from ..geometry import Frame
from .mask_image import read_mask_image

UNNAMED, EXCLUSION = "None", "Exclusion"
OUTLINE_SUFFIXES = (".xml", ".geojson", ".json")
_MAX_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Shape:
    group: str
    area: shapely.Geometry


def read_shapes(path: Path, frame: Frame) -> list[Shape]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise DataError(
                f"{path}: is larger than {_MAX_BYTES >> 20} MB. Export only the lesions."
            )
        match path.suffix.lower():
            case ".xml":
                return list(_xml(path))
            case ".geojson" | ".json":
                return list(_geojson(json.loads(path.read_bytes()), frame.origin))
            case ".png" | ".tif" | ".tiff" | ".jpg" | ".jpeg" | ".bmp":
                return [_mask(path, frame.slide_size)]
        raise ValueError("no such kind of file holds one")
    except (
        OSError,
        SyntaxError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        shapely.errors.ShapelyError,
    ) as error:
        raise DataError(
            f"{path}: cannot be read as an annotation ({type(error).__name__}: {error}). Export it"
            " again as ASAP XML, ImageScope XML, QuPath GeoJSON or a mask image."
        ) from error


def _xml(path: Path) -> Iterator[Shape]:
    root: Any = ElementTree.parse(path).getroot()
    if root.tag == "ASAP_Annotations":
        return _asap(root)
    if root.tag == "Annotations":
        return _imagescope(root)
    raise ValueError(f"its root element is <{root.tag}>")


def _asap(root: Element) -> Iterator[Shape]:
    for annotation in root.iter("Annotation"):
        if annotation.get("Type") not in ("Dot", "PointSet", "Measurement"):
            points = sorted(annotation.iter("Coordinate"), key=lambda p: int(p.get("Order", 0)))
            yield Shape(annotation.get("PartOfGroup") or UNNAMED, _polygon(_vertices(points)))


def _imagescope(root: Element) -> Iterator[Shape]:
    freehand, rectangle, ellipse = "012"  # the other types are arrows and rulers
    for layer in root.iter("Annotation"):
        for region in layer.iter("Region"):
            kind, points = region.get("Type", freehand), _vertices(list(region.iter("Vertex")))
            if kind == freehand or (kind == rectangle and len(points) > 2):
                area = _polygon(points)
            elif kind in (rectangle, ellipse):  # given by opposite corners
                unit = (
                    shapely.box(-1, -1, 1, 1)
                    if kind == rectangle
                    else shapely.Point(0, 0).buffer(1)
                )
                corners = shapely.get_coordinates(unit) * np.ptp(points, axis=0) / 2
                area = _polygon(corners + points.mean(axis=0))
            else:
                continue
            name = layer.get("Name") or region.get("Text") or UNNAMED
            yield Shape(EXCLUSION if region.get("NegativeROA") == "1" else name, area)


def _geojson(node: Any, origin: tuple[int, int]) -> Iterator[Shape]:
    """QuPath counts from the corner of the scanned area, `origin`."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for feature in node if isinstance(node, list) else node["features"]:
            yield from _geojson(feature, origin)
        return
    properties = node.get("properties") or {}
    yield from _geojson(properties.get("childObjects", []), origin)
    geometry = node["geometry"] if node["type"] == "Feature" else node
    kind = properties.get("objectType") or properties.get("object_type") or "annotation"
    if not geometry or kind != "annotation":
        return
    name = properties.get("classification") or properties.get("name") or UNNAMED
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", [])) or UNNAMED
    area = shapely.transform(shapely.geometry.shape(geometry), lambda points: points + origin)
    yield Shape(name, _valid(area))


def _mask(path: Path, slide_size: tuple[int, int]) -> Shape:
    mask = read_mask_image(path, slide_size)
    # Runs of pixels as boxes keep every pixel's whole area, which contours would shave.
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = shapely.union_all(shapely.box(columns[::2], rows[::2], columns[1::2], rows[::2] + 1))
    scale = np.divide(slide_size, mask.shape[::-1])
    return Shape(UNNAMED, shapely.transform(runs, lambda points: points * scale))


def _vertices(points: list[Element]) -> np.ndarray:
    """Some locales make ASAP and ImageScope write decimal commas."""
    return np.array([[float(p.attrib[axis].replace(",", ".")) for axis in "XY"] for p in points])


def _polygon(points: np.ndarray) -> shapely.Geometry:
    return _valid(shapely.Polygon(points if len(points) > 2 else None))


def _valid(area: shapely.Geometry) -> shapely.Geometry:
    """Freehand outlines cross themselves; a loop inside one is still inside."""
    if not np.isfinite(shapely.get_coordinates(area)).all():
        raise ValueError("a coordinate is not a finite number")
    return shapely.make_valid(area, method="structure", keep_collapsed=False)
