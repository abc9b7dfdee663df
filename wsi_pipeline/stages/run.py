"""`wsi run`: slides to heatmaps in one pass, storing no pixels."""

from dataclasses import dataclass
from pathlib import Path

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry, Slides, with_mask
from ..cohort.outcome import Outcome
from ..cohort.runner import process
from ..cohort.station import Place, Work
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..heatmaps.products import THRESHOLD, Drawing
from ..progress import Progress, silent
from .infer import Inference, Models, find_models


def run(
    inputs: Slides = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: Models,
    input_mpp: float | None = None,
    mpp: float | None = None,
    mask: str | Path | None = None,
    min_tissue: float | None = None,
    stride: int | None = None,
    threshold: float = THRESHOLD,
    class_name: str | None = None,
    embeddings: bool = False,
    device: str = "auto",
    batch_size: int | None = None,
    tta: bool = False,
    force: bool = False,
    workers: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """`infer` and `heatmap`, slide by slide. What an earlier job finished is skipped."""
    checkpoints, drawing = (
        find_models(model, mpp, embeddings),
        Drawing(threshold, class_name, force),
    )
    for card in (checkpoint.card for checkpoint in checkpoints if checkpoint.card.classes):
        drawing.shown(card)  # an unknown class is refused before any work is done
    settings = mpp, stride, device, batch_size, tta, workers, force, embeddings, min_tissue
    stage = _Run(checkpoints, *settings, drawing=drawing)
    stage.require_scales()
    workspace = Workspace(output)
    entries = with_mask(workspace.select(inputs, input_mpp), mask)
    return process(stage, workspace, entries, progress, shard, scheduler)


@dataclass(frozen=True, kw_only=True)
class _Run(Inference):
    drawing: Drawing

    @property
    def reported(self) -> bool:
        return True

    def open(self, place: Place) -> tuple[Work, int]:
        predict, lanes = self.load(place)

        def work(entry: Entry, folder: SlideFolder) -> list[Outcome]:
            # In a reader, since drawing would hold up the thread that feeds the device.
            return [
                predict.readers.call(entry.path, self.drawing.draw, folder, outcome.model)
                if checkpoint.card.classes
                else outcome
                for checkpoint, outcome in zip(
                    self.checkpoints, predict(entry, folder), strict=True
                )
            ]

        return work, lanes
