"""Camelyon16's lesion-level FROC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree

from ..geometry import Floats, Frame, Points
from ..predictions import Predictions

MASK_MPP = 7.776  # level 5 of a 0.243 µm/px scan
FALSE_POSITIVES = (0.25, 0.5, 1, 2, 4, 8)  # a slide
_GROWTH = 37.5 / MASK_MPP
_ISOLATED_CELLS = 275 / MASK_MPP  # a lesion with a shorter major axis is neither hit nor miss


@dataclass(frozen=True)
class Detections:
    points: Floats
    """N×2, in µm."""
    probabilities: Floats

    @classmethod
    def of(cls, predictions: Predictions, frame: Frame) -> Self:
        """Of the second of two classes."""
        mpp = frame.slide_mpp
        radius = predictions.peak_spacing * mpp[0]
        return cls.peaks(predictions.centres * mpp, predictions.probabilities[:, 1], radius)

    @classmethod
    def peaks(cls, points: Floats, probabilities: Floats, radius: float) -> Self:
        """Non-maximum suppression. There is no threshold, which would cut the curve short."""
        tree, free, kept = KDTree(points), np.ones(len(points), bool), []
        for number in np.argsort(-probabilities, kind="stable"):
            if free[number]:
                kept.append(number)
                free[tree.query_ball_point(points[number], radius)] = False
        return cls(points[kept], probabilities[kept])


@dataclass(frozen=True)
class Hits:
    """One slide's detections, judged."""

    lesions: Floats
    """Each lesion's best hit, or -inf."""
    false_positives: Floats


def judge(detections: Detections, tumour: shapely.Geometry) -> Hits:
    """`tumour` is in µm."""
    if tumour.is_empty:
        return Hits(np.empty(0), detections.probabilities)
    labels, corner = _label_lesions(tumour)
    columns, rows = (np.floor(detections.points / MASK_MPP).astype(int) - corner).T
    # The mask's border is background, and stands for everything beyond it.
    hit = labels[rows.clip(0, labels.shape[0] - 1), columns.clip(0, labels.shape[1] - 1)]
    best = np.full(labels.max() + 1, -np.inf)
    np.maximum.at(best, hit, detections.probabilities)
    counted = [
        number
        for number, box in enumerate(ndimage.find_objects(labels), 1)
        if _major_axis(np.argwhere(labels[box] == number)) >= _ISOLATED_CELLS
    ]
    return Hits(best[counted], detections.probabilities[hit == 0])


def froc(slides: Sequence[Hits]) -> dict[str, Any] | None:
    """Mean sensitivity at the six rates of false positives; None without any lesion to find."""
    lesions = np.sort(np.concatenate([slide.lesions for slide in slides]))
    false = np.sort(np.concatenate([slide.false_positives for slide in slides]))
    if not len(lesions):
        return None
    thresholds = np.unique(np.concatenate([false, lesions[np.isfinite(lesions)], [np.inf]]))[::-1]
    rates = (len(false) - np.searchsorted(false, thresholds)) / len(slides)
    found = 1 - np.searchsorted(lesions, thresholds) / len(lesions)
    sensitivity = np.interp(FALSE_POSITIVES, rates, found)
    return {
        "score": float(sensitivity.mean()),
        "sensitivity": dict(zip(map(str, FALSE_POSITIVES), sensitivity.tolist(), strict=True)),
        "lesions": len(lesions),
        "slides": len(slides),
    }


def _label_lesions(tumour: shapely.Geometry) -> tuple[Points, Points]:
    """Numbered lesions, grown and with holes filled; and the mask pixel at their array's corner."""
    margin = int(_GROWTH) + 2
    scaled = shapely.transform(tumour, lambda points: points / MASK_MPP)
    corner = np.floor(scaled.bounds[:2]).astype(int) - margin
    scaled = shapely.transform(scaled, lambda points: points - corner)
    mask = np.zeros(np.ceil(scaled.bounds[:1:-1]).astype(int) + margin, bool)
    for part in shapely.get_parts(scaled):
        left, top, right, bottom = (int(edge) for edge in part.bounds)
        ys, xs = np.ogrid[top : bottom + 1, left : right + 1]
        mask[ys, xs] |= shapely.contains_xy(part, xs + 0.5, ys + 0.5)
        inside = part.point_on_surface()
        mask[int(inside.y), int(inside.x)] = True  # a lesion smaller than a pixel still exists
    disc = np.hypot(*np.ogrid[-margin : margin + 1, -margin : margin + 1]) < _GROWTH
    grown = ndimage.binary_fill_holes(ndimage.binary_dilation(mask, disc))
    return ndimage.label(grown, np.ones((3, 3)))[0], corner


def _major_axis(pixels: Points) -> float:
    return float(4 * np.sqrt(np.linalg.eigvalsh(np.cov(pixels.T, bias=True))[-1]))
