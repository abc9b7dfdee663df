"""`wsi heatmap`: predictions to pictures, regions, figures and the report."""

from dataclasses import dataclass
from pathlib import Path

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry, Paths
from ..cohort.outcome import Outcome
from ..cohort.runner import process
from ..cohort.station import Place, Stage, Work
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import StoreError, UsageError
from ..heatmaps.products import THRESHOLD, Drawing
from ..models.checkpoint import model_name
from ..parallel import worker_count
from ..progress import Progress, silent

_MOST_THREADS = 4


def heatmap(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | Path | None = None,
    class_name: str | None = None,
    threshold: float = THRESHOLD,
    force: bool = False,
    workers: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Draw `<id>/<model>/heatmap.png` and the rest, for every model with predictions or for one.

    It shows the probability of `class_name`: by default the second of two classes, and of more,
    the likeliest class at each point.
    """
    wanted = model_name(model) if model else None
    stage = _Heatmaps(Drawing(threshold, class_name, force), wanted, workers)
    workspace = Workspace(output)
    entries = workspace.select(inputs)
    if not any(workspace.folder(entry.id).all_results(stage.model) for entry in entries):
        raise UsageError(
            f"{workspace.path}: has no predictions{f' by {model}' if model else ''} to draw."
            f" Run `wsi infer --model {model or 'madensenet'}` first."
        )
    return process(stage, workspace, entries, progress, shard, scheduler)


@dataclass(frozen=True)
class _Heatmaps(Stage):
    noted = False  # "has no predictions" must not replace the reason why

    drawing: Drawing
    model: str | None
    workers: int | None

    @property
    def reported(self) -> bool:
        return True

    def open(self, place: Place) -> tuple[Work, int]:
        return self._draw, min(worker_count(self.workers), _MOST_THREADS)

    def _draw(self, entry: Entry, folder: SlideFolder) -> list[Outcome]:
        found = [own for own in folder.all_results(self.model) if own.summary().card.classes]
        if not found:
            raise StoreError(f"{folder.path}: has no predictions. Run `wsi infer` on it first.")
        folder.require_fresh(entry)
        return [self._draw_model(folder, results.path.name) for results in found]

    def _draw_model(self, folder: SlideFolder, model: str) -> Outcome:
        try:
            outcome = self.drawing.draw(folder, model)
        except (StoreError, OSError) as error:
            outcome = Outcome(folder.path.name, model, "failed", error=str(error))
        if not outcome.skipped:
            folder.note(outcome)
        return outcome
