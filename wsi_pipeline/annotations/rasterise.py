"""Outlines to pixels."""

import cv2
import numpy as np
import shapely

from ..geometry import Box, Frame, Mask

_FINER = 4  # OpenCV fills every pixel that an outline touches, so it draws on a finer grid


def rasterise(area: shapely.Geometry, frame: Frame, box: Box) -> Mask:
    """Which working pixels of `box` have their centre in an area given in level-0 pixels."""
    near = shapely.clip_by_rect(area, *(np.add(box, (-1, -1, 1, 1)) * np.tile(frame.scale, 2)))
    rings = [
        np.floor((shapely.get_coordinates(ring) / frame.scale - box[:2]) * _FINER).astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(near))
    ]
    fine = np.zeros((box.height * _FINER, box.width * _FINER), np.uint8)
    cv2.fillPoly(fine, rings, 1)
    return np.asarray(fine[_FINER // 2 :: _FINER, _FINER // 2 :: _FINER] > 0)
