"""`wsi evaluate`: a model against labels."""

import json
import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from ..cohort.inputs import EVALUATION
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..datasets.images import LooseImage
from ..datasets.items import Item, Labelled, read_labelled
from ..datasets.masks import read_mask
from ..datasets.splits import family_numbers
from ..errors import DataError, SlideError
from ..evaluation.masks import mask_scores, mean_report
from ..evaluation.metrics import Scored
from ..evaluation.plots import draw_plots
from ..evaluation.slides import load_result, slide_report
from ..files import write_text
from ..geometry import Floats
from ..inference.executors import choose_device, make_executor
from ..inference.images import score_images
from ..models.checkpoint import Checkpoint
from ..parallel import worker_count
from ..progress import Progress, silent
from .infer import infer

log = logging.getLogger(__name__)


def evaluate(
    data: str | Path,
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | Path,
    split: Literal["train", "valid", "test", "all"] | None = None,
    input_mpp: float | None = None,
    mpp: float | None = None,
    groups: Mapping[str, str] | None = None,
    device: str = "auto",
    tta: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Return the metrics, and save them with plots in `output/evaluation/<data>-<split>/<model>/`.

    Data that has splits is judged on `test`, or else `valid`. For slides, predictions that the
    workspace `output` already holds from the same weights are used as they are.
    """
    checkpoint, workspace = Checkpoint.find(model), Workspace(output)
    card = checkpoint.card
    log.info("%s", card.purpose)
    labelled, part = _choose_split(read_labelled(Path(data), input_mpp, workspace), split)
    labelled.require_suited(card.inputs.dense)
    scored: Scored | None
    items, numbers = labelled.items, labelled.class_numbers(card.classes)

    if labelled.slides:
        entries = [item.entry for item in items]
        summaries = [workspace.folder(e.id).current_summary(e, checkpoint, mpp) for e in entries]
        if missing := [e for e, s in zip(entries, summaries, strict=True) if not s or s.tta != tta]:
            outcomes = infer(
                missing,
                output,
                model=model,
                mpp=mpp,
                device=device,
                tta=tta,
                workers=workers,
                progress=progress,
            )
            if failed := [outcome.id for outcome in outcomes if outcome.status == "failed"]:
                raise SlideError(
                    f"{data}: cannot be judged while slides fail: {', '.join(failed)}."
                )
        folders = [workspace.folder(item.id) for item in items]
        results = [
            load_result(item, numbers[item.label], folder, card, groups or {})
            for item, folder in zip(items, folders, strict=True)
        ]
        contents = [record.source.slide for folder in folders if (record := folder.record())]
        report, scored = slide_report(results, family_numbers(items, contents), card)
    else:
        inputs, cores = card.inputs.at(mpp), worker_count(workers)
        images = [LooseImage.for_model(item, inputs) for item in items]
        with closing(
            make_executor(checkpoint, inputs, choose_device(device), None, tta, cores)
        ) as executor:
            judged = {
                number: _judge(items[number], result)
                for number, result in score_images(images, executor, cores, progress)
            }
        found, contents = [judged[n] for n in range(len(items))], [i.fingerprint for i in items]
        families = family_numbers(items, contents)
        if labelled.frames:
            report, scored = {"unit": "image", **mean_report(found, families)}, None
        else:
            scored = Scored(np.array([numbers[item.label] for item in items]), np.array(found))
            report = _image_report(scored, items, families, card.classes)

    folder = workspace.path / EVALUATION / f"{Path(data).resolve().stem}-{part}" / card.name
    report = {
        "model": card.name,
        "weights_sha256": checkpoint.sha256,
        "split": part,
        "tta": tta,
        **report,
        "seen": _seen(checkpoint, contents),
        "folder": str(folder),
    }
    with workspace.folder(EVALUATION).claimed():
        if scored:
            title = f"{card.name}, {len(scored.labels):,} {report['unit']}s"
            draw_plots(folder, scored, card.classes, title)
        write_text(folder / "metrics.json", json.dumps(report, indent=2))
    return report


def _judge(item: Item, result: Floats | SlideError) -> Any:
    """An image's probabilities; or its map's scores, at the size of its mask."""
    if isinstance(result, SlideError):
        raise result
    if not item.annotation:
        return result
    truth = read_mask(item.path, item.annotation)
    return mask_scores(np.asarray(cv2.resize(result, truth.shape[::-1])), truth)


def _choose_split(data: Labelled, split: str | None) -> tuple[Labelled, str]:
    stated = {item.split for item in data.items}
    split = split or next((name for name in ("test", "valid") if name in stated), "all")
    if split == "all":
        return data, split
    if split not in stated:
        raise DataError(f"{data.source}: has no {split} split. Drop --split, or choose another.")
    log.info("Evaluating the %s split of %s", split, data.source)
    return replace(data, items=[item for item in data.items if item.split == split]), split


def _image_report(
    scored: Scored, items: list[Item], families: np.ndarray, classes: tuple[str, ...]
) -> dict[str, Any]:
    report = {"unit": "image", **scored.report(families, classes)}
    if all(item.patient for item in items):
        patients, first = scored.pooled([item.patient for item in items])
        report["patients"] = patients.report(families[first], classes)
    return report


def _seen(checkpoint: Checkpoint, contents: list[str]) -> dict[str, int]:
    """How many of the files the model was trained on, and how many its epoch was chosen on."""
    counts = {}
    for part, use in (("train", "to train"), ("valid", "to choose the best epoch of")):
        known = set(checkpoint.seen.get(part, ()))
        counts[part] = sum(content in known for content in contents)
        if counts[part]:
            log.warning(
                "%s of these %s files were used %s %s, so the figures flatter it",
                *(f"{counts[part]:,}", f"{len(contents):,}", use, checkpoint.card.name),
            )
    return counts
