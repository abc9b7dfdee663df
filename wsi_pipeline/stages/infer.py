"""`wsi infer`: stores or slides to window probabilities."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ..cohort.folder import Outcome, SlideFolder
from ..cohort.inputs import Entry, Slides
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..geometry import windows_around
from ..inference.engine import Batcher, Job, run_jobs
from ..inference.executors import Executor, choose_device, make_executor
from ..inference.readers import Readers
from ..inference.sources import Plan, StoreSource, plan_windows
from ..models.checkpoint import Checkpoint
from ..parallel import worker_count
from ..patches.grid import MIN_TISSUE, Grid
from ..predictions import Predictions, Summary
from ..progress import Progress, silent
from ..slides.resolution import require_plausible
from .classify import classify, find_images

_CORES_PER_READER = 8  # on the CPU, reading is a small part of the work
_MOST_READERS = 14  # each takes a few hundred MB

log = logging.getLogger(__name__)


def infer(
    inputs: Slides = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | Path | Sequence[str | Path],
    images: str | Path | None = None,
    input_mpp: float | None = None,
    mpp: float | None = None,
    stride: int | None = None,
    device: str = "auto",
    batch_size: int | None = None,
    tta: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write `<id>/<model>/predictions.csv` for the slides named, or for all in the workspace.

    Several models share one read of each slide. With `images`, a folder of loose images is
    classified instead. `mpp` states the scale of a model that was trained without one.
    """
    require_plausible("--mpp", mpp)
    checkpoints = _find_models([model] if isinstance(model, str | Path) else model)
    workspace, processor, cores = Workspace(output), choose_device(device), worker_count(workers)

    with ExitStack() as stack:

        def start(checkpoint: Checkpoint) -> Executor:
            log.info("%s", checkpoint.card.purpose)
            own = checkpoint.card.inputs.at(mpp)
            executor = make_executor(checkpoint, own, processor, batch_size, tta, cores)
            return stack.enter_context(closing(executor))

        if images is not None:
            if inputs or stride:
                raise UsageError("--images goes with neither slides nor --stride. Drop one.")
            items = find_images(Path(images), input_mpp, workspace)
            results = workspace.path / Path(images).resolve().name
            return [
                outcome
                for checkpoint in checkpoints
                for outcome in classify(
                    items, results, checkpoint.card, start(checkpoint), cores, progress
                )
            ]

        if unscaled := [c.card.name for c in checkpoints if not (c.card.inputs.mpp or mpp)]:
            raise UsageError(
                f"{unscaled[0]}: was trained on images of unknown scale, so it cannot run on slides"
                " until you give their µm/px with --mpp."
            )
        strides = [
            c.card.inputs.stride if stride is None else Grid(stride=stride).stride
            for c in checkpoints
        ]
        entries = workspace.select(inputs, input_mpp)
        count = (
            cores // _CORES_PER_READER if processor.type == "cpu" else min(cores - 1, _MOST_READERS)
        )
        readers = stack.enter_context(Readers(max(count, 1)))  # they start up while the models load
        models = [_Model(c, start(c), own) for c, own in zip(checkpoints, strides, strict=True)]
        run = _Run(models, readers, cores, progress)
        return workspace.for_each(entries, run.on_slide, [c.card.name for c in checkpoints])


def _find_models(models: Sequence[str | Path]) -> list[Checkpoint]:
    checkpoints = [Checkpoint.find(model) for model in models]
    if not models or len({checkpoint.card.name.lower() for checkpoint in checkpoints}) < len(
        models
    ):
        raise UsageError("Give --model at least once, and no two models of one name.")
    return checkpoints


@dataclass(frozen=True)
class _Model:
    checkpoint: Checkpoint
    executor: Executor
    stride: int


@dataclass(frozen=True)
class _Run:
    models: list[_Model]
    readers: Readers
    cores: int
    progress: Progress

    def on_slide(self, entry: Entry, folder: SlideFolder) -> list[Outcome]:
        start, record = time.perf_counter(), folder.record()
        min_tissue = record.min_tissue if record else MIN_TISSUE
        plans = [self._plan(entry, folder, model, min_tissue) for model in self.models]
        tables, jobs = [], []
        with self.progress(
            entry.id, sum(len(plan.centres) for plan in plans), "patches"
        ) as advance:
            for model, plan in zip(self.models, plans, strict=True):
                card = model.checkpoint.card
                boxes = plan.frame.to_level0(windows_around(plan.centres, card.inputs.labelled))
                tables.append(Predictions.blank(card.classes, boxes))
                jobs.append(Job(plan, Batcher(model.executor, tables[-1].fill, advance)))
            waited = run_jobs(jobs, self.readers)

        outcomes = []
        for model, plan, table in zip(self.models, plans, tables, strict=True):
            summary = Summary(
                software=f"wsi-pipeline {version('wsi-pipeline')}",
                card=model.checkpoint.card,
                weights_sha256=model.checkpoint.sha256,
                patches=len(plan.centres),
                score=table.score,
                mpp=plan.frame.mpp,
                stride=model.stride,
                min_tissue=min_tissue,
                tta=model.executor.tta,
                read_from="store" if isinstance(plan.source, StoreSource) else "slide",
                device=str(model.executor.device),
                seconds=round(time.perf_counter() - start, 2),
                seconds_waiting_for_pixels=round(waited, 2),
            )
            outcomes.append(folder.save_predictions(table, summary))
        return outcomes

    def _plan(self, entry: Entry, folder: SlideFolder, model: _Model, min_tissue: float) -> Plan:
        inputs = model.executor.inputs
        grid = Grid(inputs.sizes, model.stride, min_tissue)
        return self.readers.call(entry.path, plan_windows, entry, folder, inputs, grid, self.cores)
