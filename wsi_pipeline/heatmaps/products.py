"""All that `wsi heatmap` makes of one model's predictions on one slide."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..cohort.folder import Record, SlideFolder
from ..cohort.outcome import Outcome
from ..cohort.results import Results
from ..errors import UsageError
from ..files import remove
from ..geometry import Frame
from ..labels import is_background
from ..models.card import Card
from ..pictures import save_image
from ..summary import Findings, Summary
from ..tissue import TissueMask
from .geojson import write_geojson
from .overlay import colour_layer, overlay_picture
from .pyramid import write_pyramid
from .raster import Raster, WindowRaster
from .regions import Region, find_regions

THRESHOLD = 0.5
_PIXELS_A_WINDOW = 8  # along a side, at least, in a classifier's pyramid
_ROWS_AT_ONCE = 256


def open_raster(results: Results, summary: Summary) -> Raster:
    if summary.card.inputs.dense:
        from .pixel_map import PixelMap  # tensorstore is slow to import

        return PixelMap(results.pixel_map)
    return WindowRaster(results.table(summary))


@dataclass(frozen=True)
class Drawing:
    threshold: float = THRESHOLD
    class_name: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise UsageError(f"--threshold is a probability above 0, not {self.threshold:g}.")

    def shown(self, card: Card) -> int | None:
        """The class asked for; or the second of two; or None, for a map of all."""
        if self.class_name:
            return card.class_index(self.class_name)
        return 1 if len(card.classes) == 2 else None

    def regions(self, raster: Raster, frame: Frame, card: Card) -> list[Region]:
        """Of the class shown, or else of all but normal tissue. The largest comes first."""
        shown = self.shown(card)
        abnormal = [n for n, name in enumerate(card.classes) if not is_background(name)]
        regions = [
            region
            for index in (abnormal if shown is None else [shown])
            for region in find_regions(raster, frame, index, self.threshold)
        ]
        return sorted(regions, key=lambda region: -region.area_mm2)

    def draw(self, folder: SlideFolder, model: str) -> Outcome:
        results, record = folder.results(model), folder.record()
        assert record is not None
        summary = results.summary()
        card, shown = summary.card, self.shown(summary.card)
        name, old = None if shown is None else card.classes[shown], summary.findings
        same = old and (old.threshold, old.shown) == (self.threshold, name)
        if same and not self.force and all(path.exists() for path in results.drawn):
            return results.outcome(results.heatmap, skipped=True)

        raster = open_raster(results, summary)
        if old:
            results.vouch(summary.model_copy(update={"findings": None}))
        for path in results.drawn:
            remove(path)
        regions = self.regions(raster, record.frame, card)
        write_geojson(results.regions, regions, record.frame, card.classes)
        write_pyramid(results.pyramid, raster, _pyramid_frame(record, summary), card.classes)
        _draw_pictures(folder, record, results, summary, raster, shown)
        shares = self._shares(raster, folder.mask(record), record.frame, shown)
        findings = Findings(
            threshold=self.threshold,
            shown=name,
            shares=dict(zip(card.classes, shares, strict=True)),
            regions=len(regions),
            largest_region_mm2=round(regions[0].area_mm2, 4) if regions else 0,
            largest_region_mm=round(regions[0].diameter_mm, 3) if regions else 0,
        )
        results.vouch(summary.model_copy(update={"findings": findings}))
        return results.outcome(results.heatmap)

    def _shares(
        self, raster: Raster, mask: TissueMask, frame: Frame, shown: int | None
    ) -> list[float]:
        """Tissue goes to its likeliest class; of two, to the one shown if over the threshold."""
        counts, (height, width) = np.zeros(raster.classes), mask.pixels.shape
        for top in range(0, height, _ROWS_AT_ONCE):
            rows = range(top, min(top + _ROWS_AT_ONCE, height))
            sampled = raster.seen_in(replace(frame, mpp=mask.mpp), rows, range(width))
            scored = sampled[mask.pixels[top : rows.stop] & np.isfinite(sampled[..., 0])]
            if raster.classes == 2 and shown is not None:
                classes = np.where(scored[:, shown] >= np.float32(self.threshold), shown, 1 - shown)
            else:
                classes = scored.argmax(1)
            counts += np.bincount(classes, minlength=raster.classes)
        return list((counts / max(counts.sum(), 1)).round(6).tolist())


def _pyramid_frame(record: Record, summary: Summary) -> Frame:
    inputs = summary.card.inputs
    finest = max(min(summary.stride, inputs.labelled) / _PIXELS_A_WINDOW, 1)
    step = inputs.map_step if inputs.dense else 2 ** math.floor(math.log2(finest))
    return replace(record.frame, mpp=summary.mpp * step)


def _draw_pictures(
    folder: SlideFolder,
    record: Record,
    results: Results,
    summary: Summary,
    raster: Raster,
    shown: int | None,
) -> None:
    layer, card = colour_layer(raster, record.overview_frame, shown), summary.card
    save_image(results.layer, layer)
    scored = (
        f"{summary.patches:,} windows" if summary.patches else "no tissue found, nothing scored"
    )
    captions = [f"{folder.path.name}: {scored}", card.purpose]
    picture = overlay_picture(
        layer, folder.overview(), record.overview_mpp, card.classes, shown, captions
    )
    picture.save(results.heatmap)
