"""`wsi infer`: stores or slides to window probabilities."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ..cohort.inputs import Entry, Paths
from ..cohort.workspace import (
    DEFAULT_WORKSPACE,
    PREDICTIONS,
    SUMMARY,
    Outcome,
    SlideFolder,
    Workspace,
)
from ..errors import UsageError
from ..files import atomic
from ..geometry import windows_around
from ..inference.engine import Job, run_jobs
from ..inference.executors import Executor, choose_device, make_executor
from ..inference.readers import Readers
from ..inference.sources import Plan, StoreSource, plan_windows
from ..models.checkpoint import Checkpoint
from ..parallel import worker_count
from ..patches.grid import MIN_TISSUE, Grid
from ..predictions import Predictions, Summary
from ..progress import Progress, silent

_CORES_PER_READER = 8  # on the CPU, reading is a small part of the work

log = logging.getLogger(__name__)


def infer(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | Path | Sequence[str | Path],
    input_mpp: float | None = None,
    stride: int | None = None,
    device: str = "auto",
    batch_size: int | None = None,
    tta: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write `<id>/<model>/predictions.csv` for the slides named, or for all in the workspace.

    Several models share one read of each slide.
    """
    checkpoints = [
        Checkpoint.find(m) for m in ([model] if isinstance(model, str | Path) else model)
    ]
    names = [checkpoint.card.name for checkpoint in checkpoints]
    if not names or len(set(names)) < len(names):
        raise UsageError("Give --model at least once, and each model's name only once.")
    strides = [
        c.card.inputs.stride if stride is None else Grid(stride=stride).stride for c in checkpoints
    ]
    resolutions = [_working_mpp(checkpoint) for checkpoint in checkpoints]
    workspace = Workspace(output)
    entries = workspace.select(inputs, input_mpp)
    processor, cores = choose_device(device), worker_count(workers)

    with ExitStack() as stack:
        count = max(cores // _CORES_PER_READER if processor.type == "cpu" else cores - 1, 1)
        readers = stack.enter_context(Readers(count))
        models = []
        for checkpoint, own_stride, mpp in zip(checkpoints, strides, resolutions, strict=True):
            log.info("%s", checkpoint.card.purpose)
            executor = make_executor(checkpoint, processor, batch_size, tta, cores)
            models.append(
                _Model(checkpoint, stack.enter_context(closing(executor)), own_stride, mpp)
            )
        run = _Run(models, readers, cores, tta, progress)
        return workspace.for_each(entries, run.on_slide, names)


def _working_mpp(checkpoint: Checkpoint) -> float:
    if checkpoint.card.inputs.mpp is None:
        raise UsageError(f"{checkpoint.path}: was trained on images of unknown scale.")
    return checkpoint.card.inputs.mpp


@dataclass(frozen=True)
class _Model:
    checkpoint: Checkpoint
    executor: Executor
    stride: int
    mpp: float


@dataclass(frozen=True)
class _Run:
    models: list[_Model]
    readers: Readers
    cores: int
    tta: bool
    progress: Progress

    def on_slide(self, entry: Entry, folder: SlideFolder) -> list[Outcome]:
        start = time.perf_counter()
        record = folder.record()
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
                jobs.append(Job(plan, model.executor, tables[-1].fill, advance))
            waited = run_jobs(jobs, self.readers)

        outcomes = []
        for model, plan, table in zip(self.models, plans, tables, strict=True):
            summary = Summary(
                software=f"wsi-pipeline {version('wsi-pipeline')}",
                card=model.checkpoint.card,
                weights_sha256=model.checkpoint.sha256,
                patches=len(plan.centres),
                score=table.score,
                stride=model.stride,
                min_tissue=min_tissue,
                tta=self.tta,
                read_from="store" if isinstance(plan.source, StoreSource) else "slide",
                device=str(model.executor.device),
                seconds=round(time.perf_counter() - start, 2),
                seconds_waiting_for_pixels=round(waited, 2),
            )
            outcomes.append(_save(folder, table, summary))
        return outcomes

    def _plan(self, entry: Entry, folder: SlideFolder, model: _Model, min_tissue: float) -> Plan:
        inputs = model.checkpoint.card.inputs
        grid = Grid(inputs.sizes, model.stride, min_tissue)
        return self.readers.call(
            entry.path, plan_windows, entry, folder, inputs, grid, model.mpp, self.cores
        )


def _save(folder: SlideFolder, table: Predictions, summary: Summary) -> Outcome:
    results = folder.path / summary.card.name
    folder.clear_model(summary.card.name)
    table.write(results / PREDICTIONS)
    with atomic(results / SUMMARY) as draft:
        draft.write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    return folder.outcome(summary, results / PREDICTIONS)
