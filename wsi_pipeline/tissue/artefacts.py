"""What is darker than glass but is no tissue: pen, flat backgrounds, coverslip edges and dust.

Colours are judged in optical density, where a dye keeps its proportions however thick it lies.
Haematoxylin and eosin absorb green most; blue and green ink absorb red, and black ink all alike.
"""

from typing import Any

import cv2
import numpy as np

from ..geometry import Mask, Pixels
from ..stain import Colour

_VEIL = 10  # grey levels of stray light, which keep the density of black finite and steady
_STROKE_MICRONS = 64  # the narrowest; smaller spots in such colours are pigment or blood
_STREAKY = 0.2  # a dry pen leaves no wide core, but this share of its stroke is dense
_FRINGE_MICRONS = 40
_TINT_MICRONS = 300
_FLAT_MICRONS = 200
_EDGE_MICRONS, _EDGE_WIDTH_MICRONS = 2000, 1000

Bytes = Any
"""A mask of 0 and 1, as OpenCV wants it."""


def find_artefacts(overview: Pixels, mpp: float, glass: Colour) -> tuple[Mask, Mask]:
    """The artefacts; and all grey pixels, by which dust is told from small pieces of tissue."""
    strips = [
        _classify(strip, glass) for strip in np.array_split(overview, len(overview) // 128 + 1)
    ]
    grey, *inks = np.concatenate(strips, axis=1).view(np.uint8)
    found = _flat(overview, glass, grey, mpp) | _edges(grey, mpp)
    for dense, thin in zip(inks[::2], inks[1::2], strict=True):
        found |= _strokes(dense, thin, mpp)
    return morph(found, cv2.MORPH_DILATE, 2 * _FRINGE_MICRONS / mpp) > 0, grey > 0


def clear_of(artefacts: Mask, tissue: Mask, mpp: float) -> Mask:
    """The tissue whose colours can be trusted: thin ink beside a stroke passes for stain."""
    reach = np.ones((round(2 * _TINT_MICRONS / mpp) | 1,) * 2, np.uint8)
    clear = tissue & (cv2.dilate(artefacts.view(np.uint8), reach) == 0)
    return next(mask for mask in (clear, tissue & ~artefacts, tissue) if mask.any())


def _classify(pixels: Pixels, glass: Colour) -> Mask:
    """Greys; then for each kind of pen the colours only it has, and those of its thin parts."""
    transmitted = (np.arange(256)[:, None, None] + _VEIL) / np.add(glass, _VEIL)
    red, green, blue = cv2.split(cv2.LUT(pixels, -np.log(np.minimum(transmitted, 1), dtype="f4")))
    least, most = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    grey = (most < 1.35 * least + 0.015) & (most > 0.04)
    brown = blue > red + 0.4  # as DAB is
    black = (least > 1.7) | ((least > 1.25) & ~brown) | ((least > 0.9) & (most < 1.25 * least))
    cold = ((red > 0.5) & (red > 1.6 * green)) | ((red > 1.4) & (red > 1.05 * green))
    scarlet = (green - red > 1.55) & (blue > 0.6 * green)
    thin_black = grey | ((least > 0.9) & ~brown)
    thin_cold = (red > 1.25 * green) & (red > 0.06)
    thin_scarlet = (green > 5 * red) & (blue > 0.68 * green) & (green > 0.1)
    return np.stack([grey, black, thin_black, cold, thin_cold, scarlet, thin_scarlet])


def _strokes(dense: Bytes, thin: Bytes, mpp: float) -> Bytes:
    """Dense ink, and whatever of its thinner shades hangs together with it."""
    if not dense.any():
        return dense
    cores, wide = (
        morph(ink, cv2.MORPH_OPEN, _STROKE_MICRONS / mpp) for ink in (dense, dense | thin)
    )
    count, labels = cv2.connectedComponents(wide)
    pieces = np.asarray(labels, np.int32)
    area, in_core, in_dense = (
        np.bincount(pieces[(m & wide) > 0], minlength=count) for m in (wide, cores, dense)
    )
    return ((in_core > 0) | (in_dense > _STREAKY * area)).view(np.uint8)[pieces]


def _flat(overview: Pixels, glass: Colour, grey: Bytes, mpp: float) -> Bytes:
    """Grey without any texture: the fill of an unscanned area, or a shadow."""
    roughness = morph(overview[..., 1], cv2.MORPH_GRADIENT, 3)
    # Pale tissue can be nearly as smooth as noise, and dark tissue cannot.
    flat = (roughness <= 2) | ((roughness <= 8) & (overview[..., 1] < glass[1] - 40))
    return morph(grey & flat, cv2.MORPH_OPEN, _FLAT_MICRONS / mpp)


def _edges(grey: Bytes, mpp: float) -> Bytes:
    """Grey, narrow, and unbroken for long along one of the slide's axes."""

    def opened(mask: Bytes, *microns: float) -> Bytes:
        box = np.ones([round(length / mpp) | 1 for length in microns], np.uint8)
        return cv2.morphologyEx(mask, cv2.MORPH_OPEN, box, borderValue=0)

    narrow = grey & ~opened(grey, _EDGE_WIDTH_MICRONS, _EDGE_WIDTH_MICRONS)
    return opened(narrow, 0, _EDGE_MICRONS) | opened(narrow, _EDGE_MICRONS, 0)


def morph(image: Bytes, operation: int, diameter: float) -> Bytes:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(round(diameter), 3) | 1,) * 2)
    return cv2.morphologyEx(image, operation, disc)
