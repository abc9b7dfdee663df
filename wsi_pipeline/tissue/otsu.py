"""Finding tissue on an overview."""

import cv2
import numpy as np

from ..geometry import Mask, Pixels
from ..stain import Colour, distance_from_glass
from .artefacts import morph

# Otsu always finds two classes: on blank glass it would split the noise, and on a slide full of
# tissue, pale from dark. So its threshold is held between these distances (ΔE) from the glass.
_LOWEST, _HIGHEST = 3.0, 6.0
_SATURATED = 12.0  # ΔE at which all stained tissue counts alike
_GAP_MICRONS = 48
_SPECK_MICRONS = 50  # side of a square with the area of the largest speck of dust
_CRUMB_MICRONS = 400  # the same for grey dust, and for what is left beside an artefact
_BLACK, _LIT = 40, 60


def find_tissue(overview: Pixels, mpp: float, glass: Colour, artefacts: Mask, grey: Mask) -> Mask:
    levels = 255 / _SATURATED
    strips = np.array_split(overview, len(overview) // 128 + 1)  # bounds the float copies
    stain = np.vstack([cv2.convertScaleAbs(distance_from_glass(s, glass) * levels) for s in strips])
    stain[artefacts] = 0
    otsu, _ = cv2.threshold(stain, 0, 1, cv2.THRESH_OTSU)
    found = (stain > np.clip(otsu, _LOWEST * levels, _HIGHEST * levels)).view(np.uint8)

    closed = morph(found, cv2.MORPH_CLOSE, _GAP_MICRONS / mpp)
    _, labels, measures, _ = cv2.connectedComponentsWithStats(closed)
    pieces = np.asarray(labels, np.int32)
    area = measures[:, cv2.CC_STAT_AREA]
    beside_artefact = morph(artefacts.view(np.uint8), cv2.MORPH_DILATE, 3) > 0
    suspect = np.bincount(pieces[beside_artefact], minlength=len(area)) > 0
    suspect |= np.bincount(pieces[grey], minlength=len(area)) > 0.7 * area
    kept = area * mpp**2 > np.where(suspect, _CRUMB_MICRONS, _SPECK_MICRONS) ** 2
    kept[0] = False  # the background
    return np.asarray(kept[pieces])


def is_brightfield(overview: Pixels) -> bool:
    """Fluorescence is mostly dark, and what shines does so in one or two channels only."""
    dark = cv2.countNonZero(cv2.inRange(overview, (0, 0, 0), (_BLACK,) * 3))
    lit = cv2.countNonZero(cv2.inRange(overview, (_LIT,) * 3, (255,) * 3))
    pixels = overview.shape[0] * overview.shape[1]
    return bool(lit > pixels / 20 or lit > (pixels - dark) / 2)
