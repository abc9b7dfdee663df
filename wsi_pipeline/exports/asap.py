"""Regions as ASAP XML. It knows no holes, so they go into Camelyon16's group of exclusions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import shapely

from ..annotations.formats import EXCLUSION
from ..files import atomic
from ..heatmaps.colours import class_colours, css
from ..heatmaps.regions import Region


def write_asap(path: Path, regions: Sequence[Region], classes: tuple[str, ...]) -> None:
    colours = css(class_colours(len(classes)))
    groups = dict(zip(classes, colours, strict=True)) | {EXCLUSION: "#888888"}
    root = Element("ASAP_Annotations")
    annotations, listed = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    for number, (group, ring) in enumerate(_rings(regions, classes)):
        own = {"Name": f"Annotation {number}", "PartOfGroup": group, "Color": groups[group]}
        points = SubElement(
            SubElement(annotations, "Annotation", own, Type="Polygon"), "Coordinates"
        )
        for order, (x, y) in enumerate(ring.coords[:-1]):
            SubElement(points, "Coordinate", Order=str(order), X=f"{x:.2f}", Y=f"{y:.2f}")
    for name, colour in groups.items():
        group_element = SubElement(listed, "Group", Name=name, PartOfGroup="None", Color=colour)
        SubElement(group_element, "Attributes")
    indent(root)
    with atomic(path) as draft:
        ElementTree(root).write(draft, "utf-8", xml_declaration=True)


def _rings(
    regions: Sequence[Region], classes: tuple[str, ...]
) -> Iterator[tuple[str, shapely.LinearRing]]:
    others = shapely.STRtree([region.outline for region in regions])
    for region in regions:
        for polygon in shapely.get_parts(region.outline):
            # An exclusion would also take away another region that lies in the hole.
            holes = [shapely.Polygon(ring) for ring in polygon.interiors]
            if any(len(others.query(hole, "contains")) for hole in holes):
                pieces, holes = list(_without_holes(polygon)), []
            else:
                pieces = [polygon]
            yield from ((classes[region.class_index], piece.exterior) for piece in pieces)
            yield from ((EXCLUSION, hole.exterior) for hole in holes)


def _without_holes(polygon: shapely.Polygon) -> Iterator[shapely.Polygon]:
    """Cut through the holes until none is left."""
    if not polygon.interiors:
        yield polygon
        return
    left, top, right, bottom = polygon.bounds
    cut = shapely.Polygon(polygon.interiors[len(polygon.interiors) // 2]).point_on_surface().x
    for side in (shapely.box(left, top, cut, bottom), shapely.box(cut, top, right, bottom)):
        for piece in shapely.get_parts(polygon & side):
            if piece.area:
                yield from _without_holes(piece)
