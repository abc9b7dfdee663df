"""A workspace's predictions against slides' labels and annotations."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..annotations import Annotation
from ..cohort.folder import SlideFolder
from ..datasets.items import Item
from ..datasets.slides import UNLABELLED, LabelRule, annotation_of
from ..errors import DataError
from ..geometry import Frame, Points
from ..heatmaps.products import Drawing, open_raster
from ..models.card import Card
from ..predictions import Predictions
from .froc import Detections, Hits, froc, judge
from .masks import mean_report, overlap_scores
from .metrics import Scored

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SlideResult:
    label: int
    predictions: Predictions
    frame: Frame
    annotation: Annotation | None
    """None for a positive slide without outlines, which counts only at the level of slides."""
    regions: shapely.Geometry | None
    """What a segmenter found."""

    def hits(self, annotation: Annotation, card: Card) -> Hits:
        tumour = annotation.areas.get(card.classes[1], shapely.Polygon())
        in_microns = shapely.transform(tumour, lambda points: points * self.frame.slide_mpp)
        return judge(Detections.of(self.predictions, self.frame), in_microns)

    def overlap(self, annotation: Annotation, card: Card) -> dict[str, float]:
        assert self.regions is not None
        true = annotation.areas.get(card.classes[1], shapely.Polygon())
        return overlap_scores((self.regions & true).area, self.regions.area, true.area)


def load_result(
    item: Item, label: int, folder: SlideFolder, card: Card, groups: Mapping[str, str]
) -> SlideResult:
    record, results = folder.record(), folder.results(card.name)
    assert record is not None
    summary = results.summary()
    if not summary.patches:
        raise DataError(f"{item.path}: shows no tissue, so it has no score. Leave it out.")
    annotation = regions = None
    if item.annotation or not label:
        annotation = annotation_of(item, record.frame, label, card.classes, groups)
    if card.inputs.dense:
        found = Drawing().regions(open_raster(results, summary), record.frame, card)
        regions = shapely.union_all([region.outline for region in found])
    return SlideResult(label, results.table(summary), record.frame, annotation, regions)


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

    if card.inputs.dense:
        # Slides without lesions would be perfect or nothing, so they count in the FROC alone.
        positive = [(r.overlap(a, card), group) for r, a, group in outlined if a.areas]
        overlaps, families = zip(*positive, strict=True)
        return {
            "unit": "slide",
            **mean_report(list(overlaps), np.array(families)),
            **report,
        }, scored

    labels = [LabelRule().labels(a, r.predictions.boxes, card.classes) for r, a, _ in outlined]
    owners = np.repeat([group for *_, group in outlined], [len(own) for own in labels])
    probabilities = np.vstack([result.predictions.probabilities for result, *_ in outlined])
    clear = np.concatenate(labels) != UNLABELLED
    scored = Scored(np.concatenate(labels)[clear], probabilities[clear])
    return {"unit": "window", **scored.report(owners[clear], card.classes), **report}, scored
