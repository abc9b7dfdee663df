"""Reinhard stain normalisation that leaves glass white.

A colour is first divided by the colour of the glass. Its distance from white in CIELAB then says
how stained it is. Stained colours are moved so that their mean and deviation equal the target's,
unstained ones stay, and a ramp joins the two.

A slide gets one transform, fitted on its tissue. A loose image is treated as a slide of its own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import cv2
import numpy as np

from .geometry import Floats, Pixels

Colour = tuple[float, float, float]
Method = Literal["reinhard", "none"]

WHITE: Colour = (255.0, 255.0, 255.0)
_UNSTAINED, _STAINED = 4.0, 14.0  # ΔE from white at the two ends of the ramp
_MAX_GAIN = 4.0  # beyond this, stretching a nearly flat image only magnifies its noise


@dataclass(frozen=True)
class LabStats:
    """Mean and standard deviation of L*, a* and b*."""

    mean: Colour
    std: Colour

    @classmethod
    def of_tissue(cls, pixels: Pixels, glass: Colour) -> Self | None:
        """The statistics of the stained pixels, or None where there are none."""
        lab = _to_lab(pixels, glass)
        weights = _stainedness(lab).ravel().astype(np.float64)
        if (total := weights.sum()) < 1:
            return None
        colours = lab.reshape(-1, 3).astype(np.float64)
        mean = np.einsum("n,nc->c", weights, colours) / total
        square = np.einsum("n,nc,nc->c", weights, colours, colours) / total
        return cls(_colour(mean), _colour(np.sqrt(np.maximum(square - mean**2, 0))))


DEFAULT_TARGET = LabStats(mean=(59.0, 26.0, -16.0), std=(19.0, 7.0, 5.0))
"""The average of PatchCamelyon tiles' own statistics. Pooled ones would count the spread between
laboratories as spread within a slide."""


@dataclass(frozen=True)
class Stain:
    """How pixels are to be normalised."""

    method: Method = "reinhard"
    target: LabStats = DEFAULT_TARGET
    rule: Literal[1] = 1
    """Recorded in stores and cards. Any change to the pixels that come out needs a new one."""

    def fit(self, tissue: Pixels, glass: Colour) -> "Reinhard | None":
        """The transform for the slide that `tissue` was sampled from; None leaves it as it is."""
        if self.method == "none":
            return None
        return Reinhard(glass, LabStats.of_tissue(tissue, glass) or self.target, self.target)

    def normalise_loose(self, image: Pixels) -> Pixels:
        transform = self.fit(image, glass_colour(image))
        return transform.map(image) if transform else image


@dataclass(frozen=True)
class Reinhard:
    """One slide's colour transform."""

    glass: Colour
    source: LabStats
    target: LabStats

    def map(self, pixels: Pixels) -> Pixels:
        """Transform a small image directly."""
        return np.asarray(cv2.convertScaleAbs(self._map_unrounded(pixels)), np.uint8)

    def look_up(self, pixels: Pixels) -> Pixels:
        """Transform through a table that is built on first use: the quick way for a whole slide."""
        # With an alpha of 255 on top, a colour's word is its place from the table's end.
        index = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view(np.int32)
        mapped = self._table.take(index, mode="wrap").view(np.uint8)
        return np.asarray(cv2.cvtColor(mapped, cv2.COLOR_RGBA2RGB), np.uint8)

    def _map_unrounded(self, pixels: Pixels) -> Floats:
        lab = _to_lab(pixels, self.glass)
        target_std = np.array(self.target.std)
        gain = target_std / np.maximum(self.source.std, target_std / _MAX_GAIN)
        shift = self.target.mean - gain * self.source.mean
        moved = cv2.transform(lab, np.column_stack([np.diag(gain), shift]))
        stained = _stainedness(lab)
        blend = cv2.blendLinear(moved, lab, stained, 1 - stained)
        return np.asarray(cv2.cvtColor(blend, cv2.COLOR_Lab2RGB) * np.float32(255))

    @cached_property
    def _table(self) -> np.ndarray:
        """RGBA words for all 256³ colours, interpolated from every third level of each channel."""
        step = 3
        levels = np.arange(0, 256, step, dtype=np.uint8)
        blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
        lattice = np.stack([red, green, blue], axis=-1)
        stretch = np.array([[step, 0, 0], [0, step, 0]], np.float64)

        def plane(colours: Pixels) -> cv2.typing.MatLike:
            mapped = cv2.cvtColor(self._map_unrounded(colours), cv2.COLOR_RGB2RGBA)
            return cv2.warpAffine(mapped, stretch, (256, 256), borderMode=cv2.BORDER_REPLICATE)

        table = np.empty((256, 256, 256, 4), np.uint8)
        below = plane(lattice[0])
        for level, colours in zip(levels.tolist(), lattice[1:], strict=False):
            above = plane(colours)
            for offset in range(step + 1):
                share, row = offset / step, table[level + offset]
                cv2.addWeighted(below, 1 - share, above, share, 0, dst=row, dtype=cv2.CV_8U)
            below = above
        return table.view(np.uint32).ravel()


def glass_colour(image: Pixels) -> Colour:
    """The colour of the flat, bright, neutral parts of an image; white where there are none."""
    red, green, blue = cv2.split(image)
    darkest, lightest = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    roughness = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    # Scanners fill what they skipped with pure white, which says nothing about the glass.
    tint, scanned = lightest - darkest, darkest < 254
    glass = scanned & (darkest >= 180) & (tint <= 24) & (roughness <= 12)
    if glass.mean() < 0.005:  # a dim scan, if a large area is plainly grey
        glass = scanned & (darkest >= 110) & (tint <= 10) & (roughness <= 6)
        if glass.mean() < 0.05 or (~scanned).mean() > 0.05:
            return WHITE
    common = np.bincount(darkest[glass] // 4).argmax()
    return _colour(np.array(cv2.mean(image, (glass & (darkest // 4 == common)).view(np.uint8))[:3]))


def distance_from_glass(pixels: Pixels, glass: Colour) -> Floats:
    """ΔE of each pixel; 0 for anything that is lighter than the glass."""
    return _distance_from_white(_to_lab(pixels, glass))


def _to_lab(pixels: Pixels, glass: Colour) -> Floats:
    # In float32, because 8-bit Lab is off by up to 17 grey levels.
    balanced = np.minimum(np.arange(256)[:, None, None] / np.array(glass), 1).astype(np.float32)
    return np.asarray(cv2.cvtColor(cv2.LUT(pixels, balanced), cv2.COLOR_RGB2Lab))


def _distance_from_white(lab: Floats) -> Floats:
    return np.asarray(np.sqrt((100 - lab[..., 0]) ** 2 + lab[..., 1] ** 2 + lab[..., 2] ** 2))


def _stainedness(lab: Floats) -> Floats:
    return np.clip((_distance_from_white(lab) - _UNSTAINED) / (_STAINED - _UNSTAINED), 0, 1)


def _colour(values: Floats) -> Colour:
    first, second, third = np.round(values, 3).tolist()
    return first, second, third
