"""A workspace's predictions against slides' labels and annotations."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..annotations import Annotation
from ..cohort.folder import PREDICTIONS, SUMMARY, SlideFolder
from ..datasets.items import Item
from ..datasets.slides import UNLABELLED, LabelRule, annotation_of
from ..errors import DataError
from ..geometry import Frame, Points
from ..models.card import Card
from ..predictions import Predictions, Summary
from .froc import Detections, Hits, froc, judge
from .metrics import Scored

_SUPPRESSION = 1.5  # window sides: a peak silences its eight neighbours

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SlideResult:
    label: int
    predictions: Predictions
    frame: Frame
    annotation: Annotation | None
    """None for a positive slide without outlines, which counts only at the level of slides."""

    def hits(self, annotation: Annotation, card: Card) -> Hits:
        boxes, mpp = self.predictions.boxes, self.frame.slide_mpp
        radius = _SUPPRESSION * card.inputs.labelled * self.frame.mpp
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * mpp
        peaks = Detections.peaks(centres, self.predictions.probabilities[:, 1], radius)
        tumour = annotation.areas.get(card.classes[1], shapely.Polygon())
        return judge(peaks, shapely.transform(tumour, lambda points: points * mpp))


def load_result(
    item: Item, label: int, folder: SlideFolder, card: Card, groups: Mapping[str, str]
) -> SlideResult:
    record, results = folder.record(), folder.path / card.name
    assert record is not None
    summary = Summary.read(results / SUMMARY)
    if not summary.patches:
        raise DataError(f"{item.path}: shows no tissue, so it has no score. Leave it out.")
    predictions = Predictions.read(results / PREDICTIONS, card.classes, summary.patches)
    annotation = None
    if item.annotation or not label:
        annotation = annotation_of(item, record.frame, label, card.classes, groups)
    return SlideResult(label, predictions, record.frame, annotation)


def slide_report(
    results: list[SlideResult], groups: Points, card: Card
) -> tuple[dict[str, Any], Scored]:
    """The report, and the data of its headline: windows if lesions are outlined, else slides."""
    outlined = [
        (r, r.annotation, group) for r, group in zip(results, groups, strict=True) if r.annotation
    ]
    report: dict[str, Any] = {}
    if len(card.classes) == 2:
        scores = np.array([result.predictions.score for result in results])
        scored = Scored(np.array([r.label for r in results]), np.column_stack([1 - scores, scores]))
        report["slides"] = scored.report(groups, card.classes)
        if not any(annotation.areas for _, annotation, _ in outlined):
            return {"unit": "slide", **report["slides"], **report}, scored
        report["froc"] = froc([result.hits(annotation, card) for result, annotation, _ in outlined])
    if not outlined:
        raise DataError("With more than two classes, slides can be judged only by annotations.")
    if len(outlined) < len(results):
        log.warning(
            "%d positive slides have no outlines, and count only as slides",
            len(results) - len(outlined),
        )

    labels = [LabelRule().labels(a, r.predictions.boxes, card.classes) for r, a, _ in outlined]
    owners = np.repeat([group for *_, group in outlined], [len(own) for own in labels])
    probabilities = np.vstack([result.predictions.probabilities for result, *_ in outlined])
    clear = np.concatenate(labels) != UNLABELLED
    scored = Scored(np.concatenate(labels)[clear], probabilities[clear])
    return {"unit": "window", **scored.report(owners[clear], card.classes), **report}, scored
