"""The user's own tissue mask: an image of the whole slide at any scale, or outlines."""

from pathlib import Path

import cv2
import numpy as np
import shapely

from ..annotations.formats import OUTLINE_SUFFIXES, read_shapes
from ..annotations.mask_image import read_mask_image
from ..annotations.regions import EXCLUSIONS, require_on_slide
from ..geometry import Frame, Mask
from ..tables import same_name

_SUBPIXEL_BITS = 4


def read_own_mask(path: Path, frame: Frame) -> Mask:
    """In the pixels of `frame`. Every outline counts as tissue, except exclusions and holes."""
    if path.suffix.lower() not in OUTLINE_SUFFIXES:
        image = read_mask_image(path, frame.slide_size).view(np.uint8) * np.uint8(255)
        width, height = np.maximum(np.rint(np.divide(frame.slide_size, frame.scale)), 1).astype(int)
        fitted = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) > 127
        return np.pad(
            fitted, ((0, frame.bounds.height - height), (0, frame.bounds.width - width)), "edge"
        )
    shapes = [shape for shape in read_shapes(path, frame) if shape.area.area]
    mask = np.zeros((frame.bounds.height, frame.bounds.width), np.uint8)
    excluded = [same_name(shape.group) in EXCLUSIONS for shape in shapes]
    for cut, shape in sorted(zip(excluded, shapes, strict=True), key=lambda pair: pair[0]):
        for polygon in shapely.get_parts(require_on_slide(path, shape, frame)):
            rings = [
                shapely.get_coordinates(ring) / frame.scale - 0.5
                for ring in shapely.get_rings(polygon)
            ]
            corners = [np.rint(ring * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in rings]
            cv2.fillPoly(mask, corners, int(not cut), shift=_SUBPIXEL_BITS)
    return mask > 0
