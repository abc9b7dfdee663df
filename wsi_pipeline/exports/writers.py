"""Each format of `wsi export`, for one slide. These run in a reader."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..cohort.folder import Record, SlideFolder
from ..cohort.inputs import Entry
from ..cohort.outcome import Outcome
from ..cohort.results import Results
from ..errors import StoreError, UsageError
from ..files import write_text
from ..geometry import windows_around
from ..heatmaps.products import Drawing, open_raster
from ..inference.sources import StoreSource, plan_windows
from ..patches.grid import Grid
from ..patches.store import PatchStore
from ..progress import Progress
from .asap import write_asap
from .coordinates import Patching, write_clam, write_trident
from .patches import write_patches
from .stacks import write_stacks

if TYPE_CHECKING:
    from ..stages.export import Export

_UNLABELLED = "unlabelled"


def export_slide(
    export: "Export", entry: Entry, folder: SlideFolder, threads: int, progress: Progress
) -> Outcome:
    slide = _Slide(export, entry, folder, folder.require_fresh(entry), threads, progress)
    count, path = getattr(slide, export.format)()
    return Outcome.counted(entry.id, count, path, export.model or "")


@dataclass(frozen=True)
class _Slide:
    """A method for each format, which returns the number of patches and what it wrote."""

    export: "Export"
    entry: Entry
    folder: SlideFolder
    record: Record
    threads: int
    progress: Progress

    def stacks(self) -> tuple[int, Path]:
        store = PatchStore(self.folder.store)
        write_stacks(store, self.folder.stacks, self.threads, self.progress)
        return len(store), self.folder.stacks

    def clam(self) -> tuple[int, Path]:
        patching, features = self._patching()
        return len(patching.boxes), write_clam(self._root, patching, features)

    def trident(self) -> tuple[int, Path]:
        patching, features = self._patching()
        return len(patching.boxes), write_trident(self._root, patching, features)

    def asap(self) -> tuple[int, Path]:
        summary, path = self._results.summary(), self._root / f"{self.entry.id}.xml"
        drawing, drawn = Drawing(), summary.findings
        if drawn:  # the regions that were reviewed
            drawing = Drawing(drawn.threshold, drawn.shown)
        raster = open_raster(self._results, summary)
        write_asap(
            path, drawing.regions(raster, self.record.frame, summary.card), summary.card.classes
        )
        return summary.patches, path

    def camelyon(self) -> tuple[int, Path]:
        from ..evaluation.froc import Detections

        summary, path = self._results.summary(), self._root / f"{self.entry.id}.csv"
        if len(summary.card.classes) != 2:
            raise UsageError(f"{summary.card.name}: Camelyon16's detections need two classes.")
        found = Detections.of(self._results.table(summary), self.record.frame)
        points = np.rint(found.points / self.record.frame.slide_mpp).astype(int).tolist()
        rows = zip(found.probabilities.tolist(), points, strict=True)
        write_text(path, "".join(f"{probability:.6f},{x},{y}\n" for probability, (x, y) in rows))
        return summary.patches, path

    def png(self) -> tuple[int, Path]:
        if self.export.model:
            summary = self._results.summary()
            inputs, table = summary.card.inputs.at(summary.mpp), self._results.table(summary)
            grid = Grid(inputs.sizes, summary.stride, summary.min_tissue)
            (plan,) = plan_windows(self.entry, self.folder, [(inputs, grid)], self.threads)
            source, boxes = plan.source, table.boxes
            windows = windows_around(plan.centres, inputs.labelled)
            if not (table.classes and np.array_equal(plan.frame.to_level0(windows), boxes)):
                raise StoreError(f"{self._results.path}: has no classes for the slide's windows.")
            labels = [table.classes[index] for index in table.probabilities.argmax(1)]
        else:
            store = PatchStore(self.folder.store)
            windows = windows_around(store.working_centres, store.settings.grid.middle_size)
            source, boxes = StoreSource(store.path), store.frame.to_level0(windows)
            labels = self._true_labels(boxes)
        name = self.entry.id
        write_patches(self._root, name, source, windows, boxes, labels, self.threads, self.progress)
        return len(windows), self._root

    def _true_labels(self, boxes: np.ndarray) -> list[str]:
        """From a manifest's labels and annotations, by the rule of `wsi train`."""
        from ..datasets.slides import UNLABELLED, LabelRule, annotation_of

        item, classes = self.export.labelled.get(self.entry.id), self.export.classes
        if item is None:
            return [_UNLABELLED] * len(boxes)
        label = classes.index(item.label)
        annotation = annotation_of(item, self.record.frame, label, classes, self.export.groups)
        numbers = LabelRule().labels(annotation, boxes, classes)
        return [_UNLABELLED if number == UNLABELLED else classes[number] for number in numbers]

    def _patching(self) -> tuple[Patching, Path | None]:
        """The model's windows, with their features if there are any; or else the store's."""
        if not self.export.model:
            store = PatchStore(self.folder.store)
            size, stride = store.settings.grid.middle_size, store.settings.grid.stride
            boxes = store.frame.to_level0(windows_around(store.working_centres, size))
            return Patching(self.entry.id, store.frame, boxes, size, stride), None
        results, summary = self._results, self._results.summary()
        frame, boxes = replace(self.record.frame, mpp=summary.mpp), results.table(summary).boxes
        patching = Patching(
            self.entry.id, frame, boxes, summary.card.inputs.labelled, summary.stride
        )
        return patching, results.features if results.features.exists() else None

    @property
    def _results(self) -> Results:
        for results in self.folder.all_results(self.export.model):
            return results
        raise StoreError(
            f"{self.folder.path}: has no results by {self.export.model}. Run `wsi infer` first."
        )

    @property
    def _root(self) -> Path:
        return self.folder.path.parent / self.export.folder
