"""Labelled windows of annotated slides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely

from ..annotations import Annotation, read_annotation
from ..errors import DataError
from ..geometry import Boxes, Frame, Points, windows_around
from .items import Item

UNLABELLED = -1
_FINER = 4  # lesions are sampled on a lattice this much finer than the labelled window
_SMALLEST_LESION = 50.0  # µm², about one nucleus; less is a sliver left by an exclusion


@dataclass(frozen=True)
class LabelRule:
    by: Literal["fraction", "centre", "touch"] = "fraction"
    """A segmenter learns from any window that touches a lesion."""
    fraction: float = 0.5

    def labels(self, annotation: Annotation, boxes: Boxes, classes: tuple[str, ...]) -> Points:
        """A class number for each labelled window. Only one clear of all lesions is background."""
        labels = np.zeros(len(boxes), np.int64)
        shares = {name: annotation.shares(name, boxes) for name in annotation.areas}
        for share in shares.values():
            labels[share > 0] = UNLABELLED
        for name, share in shares.items():
            middles = (boxes[:, :2] + boxes[:, 2:]).T / 2
            by_centre = shapely.contains_xy(annotation.areas[name], *middles)
            rules = {"fraction": share >= self.fraction, "centre": by_centre, "touch": share > 0}
            labels[rules[self.by]] = classes.index(name)
        return labels


def annotation_of(
    item: Item, frame: Frame, label: int, classes: tuple[str, ...], groups: Mapping[str, str]
) -> Annotation:
    """The slide's lesions, checked against its label. The first class is the background."""
    annotation = Annotation({})
    if item.annotation:
        annotation = read_annotation(item.annotation, frame, classes[label or -1], classes, groups)
    if label and classes[label] not in annotation.areas:
        raise DataError(
            f"{item.path}: is labelled {item.label} but has no outline of it, so its lesions would"
            " count as normal tissue. Give it an annotation, or leave it out."
        )
    if not label and annotation.areas:
        raise DataError(
            f"{item.path}: is labelled {item.label}, but {item.annotation} outlines lesions on it."
            " Correct one of them."
        )
    return annotation


def sample_windows(
    tissue_centres: Points,
    frame: Frame,
    size: int,
    annotation: Annotation,
    classes: tuple[str, ...],
    rule: LabelRule,
    limit: int,
    random: np.random.Generator,
) -> tuple[Points, Points]:
    """Centres and class numbers: at most `limit` of each class, and every lesion among them."""

    def label(centres: Points) -> Points:
        return rule.labels(annotation, frame.to_level0(windows_around(centres, size)), classes)

    chosen = {0: random.permutation(tissue_centres[label(tissue_centres) == 0])[:limit]}
    for name, area in annotation.areas.items():
        number, lesions = classes.index(name), []
        for lesion in shapely.get_parts(shapely.transform(area, lambda p: p / frame.scale)):
            near = lesion.buffer(size / 2) if rule.by == "touch" else lesion
            candidates = random.permutation(_lattice_on(near, size // _FINER))[: 2 * limit]
            positive = candidates[label(candidates) == number]
            # A lesion too small to fill its share of any window gets the window centred on it.
            centred = shapely.get_coordinates(shapely.point_on_surface(lesion)).astype(np.int64)
            if len(positive) or lesion.area * frame.mpp**2 >= _SMALLEST_LESION:
                lesions.append(positive if len(positive) else centred)
        if lesions:  # taken from each lesion in turn, so that large ones do not crowd out the rest
            turns = np.concatenate([np.arange(len(centres)) for centres in lesions])
            chosen[number] = np.vstack(lesions)[np.argsort(turns, kind="stable")][:limit]
    labels = np.repeat(list(chosen), [len(centres) for centres in chosen.values()])
    return np.vstack(list(chosen.values())), labels


def _lattice_on(lesion: shapely.Geometry, step: int) -> Points:
    left, top, right, bottom = np.rint(lesion.bounds).astype(int)
    points = np.mgrid[left : right + 1 : step, top : bottom + 1 : step].reshape(2, -1)
    return np.asarray(points.T[shapely.contains_xy(lesion, *points)], np.int64)
