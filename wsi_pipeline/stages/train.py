"""`wsi train`: labelled images or annotated slides to a checkpoint."""

import logging
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..datasets.items import Labelled, read_labelled
from ..datasets.splits import Split, cross_validation, hold_out
from ..errors import UsageError
from ..inference.executors import choose_device, work_on
from ..parallel import worker_count
from ..progress import Progress, silent
from ..readers import Readers, readers_to_feed
from ..training.folds import summarise_folds
from ..training.optimise import has_bfloat16
from ..training.recipe import read_recipe_file
from ..training.samples import Sampler
from ..training.session import Session
from ..training.start import Start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """One run, or one fold of it."""

    folder: Path
    windows: dict[str, dict[str, int]]
    """How many there are of each class in train, valid and test."""
    scores: dict[str, float] = field(default_factory=dict)
    """Empty in a dry run."""


def train(
    data: str | Path,
    output: str | Path,
    *,
    model: str | Path,
    recipe: str | Path | None = None,
    folds: int | None = None,
    fold: int | None = None,
    workspace: str | Path = DEFAULT_WORKSPACE,
    dry_run: bool = False,
    device: str = "auto",
    workers: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> list[Trained]:
    """Train `model` and leave `output/best.safetensors`; the same call resumes a killed run.

    `settings` are keys of a recipe file, such as `epochs=5`, and take precedence over it.
    """
    run = Path(output)
    start = Start.resolve(model, read_recipe_file(Path(recipe)) if recipe else {}, settings)
    labelled = read_labelled(Path(data), start.recipe.input_mpp, Workspace(workspace))
    card = start.card(labelled, run)
    splits = _choose_splits(labelled, run, folds, fold, start.recipe.seed)

    accelerator = _accelerator(device)
    threads = max(worker_count(workers) // accelerator.num_processes, 1)
    stores = None if dry_run else run / "stores"
    progress = progress if accelerator.is_main_process else silent
    with accelerator.main_process_first():  # it writes the stores that the others then find
        sampler = Sampler(card, start.recipe, Workspace(workspace), stores, threads)
        samples = sampler.sample(labelled, progress)
    if not dry_run and accelerator.is_main_process:
        count = accelerator.num_processes
        log.info("Training on %s", f"{count} processes" if count > 1 else accelerator.device)
    results, feeding = [], 0 if dry_run else readers_to_feed(accelerator.device.type, threads)
    with Readers(feeding, "wsi_pipeline.training.samples") as readers:
        session = Session(start, labelled, samples, accelerator, readers, progress, folds)
        for folder, split in splits.items():
            name = card.name if folder == run else f"{card.name}-{folder.name}"
            named = card.model_copy(update={"name": name})
            windows = session.count(split, named)
            scores = {} if dry_run else session.run(folder, named, split)
            results.append(Trained(folder, windows, scores))
    if run not in splits and not dry_run and accelerator.is_main_process:
        summarise_folds(run)
    return results if accelerator.is_main_process else []


def _choose_splits(
    data: Labelled, run: Path, folds: int | None, fold: int | None, seed: int
) -> dict[Path, Split]:
    if folds is None and fold is None:
        return {run: hold_out(data.items, seed)}
    splits = cross_validation(data.items, folds, seed)
    if fold is not None and fold not in splits:
        raise UsageError(f"--fold is one of {', '.join(map(str, splits))}, not {fold}.")
    return {run / f"fold-{k}": split for k, split in splits.items() if fold in (None, k)}


def _accelerator(device: str) -> Accelerator:
    chosen = choose_device(device)
    # The others wait while the first process tiles the whole cohort.
    patience = [InitProcessGroupKwargs(timeout=timedelta(days=2))]
    if on_cpu := chosen.type == "cpu":
        torch.set_flush_denormal(True)  # pretrained weights hold many, and they are slow
    work_on(chosen)
    precision = "bf16" if has_bfloat16(chosen) else "no" if on_cpu else "fp16"
    return Accelerator(cpu=on_cpu, mixed_precision=precision, kwargs_handlers=patience)
