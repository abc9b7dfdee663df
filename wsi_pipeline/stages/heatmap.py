"""`wsi heatmap`: predictions to pictures."""

from dataclasses import replace
from pathlib import Path

from ..cohort.inputs import Entry, Paths
from ..cohort.workspace import (
    DEFAULT_WORKSPACE,
    HEATMAP,
    PREDICTIONS,
    SUMMARY,
    Outcome,
    SlideFolder,
    Workspace,
)
from ..errors import StoreError, UsageError
from ..heatmaps.overlay import overlay_picture
from ..heatmaps.raster import Raster
from ..predictions import Predictions, Summary
from ..tables import same_name


def heatmap(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | None = None,
    class_name: str | None = None,
) -> list[Outcome]:
    """Draw `<id>/<model>/heatmap.png` for every model that has predictions, or for one by name.

    It shows the probability of `class_name`, by default the model's last class.
    """

    def models_of(folder: SlideFolder) -> list[str]:
        return [name for name in folder.models() if same_name(model or name) == same_name(name)]

    def draw_all(entry: Entry, folder: SlideFolder) -> list[Outcome]:
        if not (names := models_of(folder)):
            raise StoreError(f"{folder.path}: has no predictions. Run `wsi infer` on it first.")
        return [_draw(folder, name, class_name) for name in names]

    workspace = Workspace(output)
    entries = workspace.select(inputs)
    if not any(models_of(workspace.folder(entry.id)) for entry in entries):
        raise UsageError(
            f"{workspace.path}: has no predictions{f' by {model}' if model else ''} to draw."
            f" Run `wsi infer --model {model or 'madensenet'}` first."
        )
    return workspace.for_each(entries, draw_all, note_failures=False)


def _draw(folder: SlideFolder, model: str, class_name: str | None) -> Outcome:
    record, results = folder.record(), folder.path / model
    if record is None:
        raise StoreError(f"{folder.path}: has lost its slide.json. Run `wsi infer` on the slide.")
    summary = Summary.read(results / SUMMARY)
    classes = summary.card.classes
    shown = summary.card.class_index(class_name or classes[-1])
    raster = Raster.stitch(Predictions.read(results / PREDICTIONS, classes, summary.patches))
    scored = (
        f"{summary.patches:,} windows" if summary.patches else "no tissue found, nothing scored"
    )
    overlay_picture(
        raster,
        shown,
        classes[shown],
        folder.overview(),
        replace(record.frame, mpp=record.overview_mpp),
        [f"{folder.path.name}: {scored}", summary.card.purpose],
    ).save(results / HEATMAP)
    return folder.outcome(summary, results / HEATMAP)
