"""`wsi heatmap`: predictions to pictures."""

from dataclasses import replace
from pathlib import Path

from ..cohort.folder import HEATMAP, PREDICTIONS, SUMMARY, Outcome, Record, SlideFolder
from ..cohort.inputs import Entry, Paths
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import StoreError, UsageError
from ..heatmaps.overlay import overlay_picture
from ..heatmaps.raster import Raster
from ..models.checkpoint import Checkpoint
from ..predictions import Predictions, Summary
from ..tables import same_name


def heatmap(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | Path | None = None,
    class_name: str | None = None,
) -> list[Outcome]:
    """Draw `<id>/<model>/heatmap.png` for every model that has predictions, or for one by name.

    It shows the probability of `class_name`, by default the model's last class.
    """

    is_checkpoint = model is not None and (Path(model).exists() or str(model).startswith("hf:"))
    wanted = Checkpoint.find(model).card.name if model and is_checkpoint else str(model or "")

    def models_of(folder: SlideFolder) -> list[str]:
        return [name for name in folder.models() if same_name(wanted or name) == same_name(name)]

    def draw_all(entry: Entry, folder: SlideFolder) -> list[Outcome]:
        if not (names := models_of(folder)):
            raise StoreError(f"{folder.path}: has no predictions. Run `wsi infer` on it first.")
        record = folder.require_fresh(entry)
        return [_draw(folder, record, name, class_name) for name in names]

    workspace = Workspace(output)
    entries = workspace.select(inputs)
    if not any(models_of(workspace.folder(entry.id)) for entry in entries):
        raise UsageError(
            f"{workspace.path}: has no predictions{f' by {model}' if model else ''} to draw."
            f" Run `wsi infer --model {model or 'madensenet'}` first."
        )
    return workspace.for_each(entries, draw_all, noted=False)


def _draw(folder: SlideFolder, record: Record, model: str, class_name: str | None) -> Outcome:
    results = folder.path / model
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
