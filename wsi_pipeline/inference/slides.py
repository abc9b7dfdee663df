"""Loaded models at work on one slide after another."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Literal

import cv2
import numpy as np

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry, settle_mpp
from ..cohort.outcome import Outcome
from ..cohort.results import Results
from ..exports.coordinates import Patching
from ..geometry import windows_around
from ..models.card import Inputs
from ..models.checkpoint import Checkpoint
from ..patches.grid import MIN_TISSUE, Grid
from ..patches.settings import Settings
from ..pictures import save_image
from ..predictions import Predictions
from ..readers import Readers
from ..summary import Request, Spot, Summary
from .engine import Engine, Job
from .executors import Executor, device_name
from .sinks import features_sink, pixel_map_sink, table_sink
from .sources import Plan, StoreSource, plan_windows, read_windows

_TOP_PATCHES, _TOP_PATCH_SIDE = 6, 256


@dataclass(frozen=True)
class Model:
    checkpoint: Checkpoint
    executor: Executor
    stride: int

    @property
    def inputs(self) -> Inputs:
        return self.executor.inputs

    def request(self, min_tissue: float) -> Request:
        assert self.inputs.mpp is not None
        return Request(
            weights_sha256=self.checkpoint.sha256,
            mpp=self.inputs.mpp,
            stride=self.stride,
            min_tissue=min_tissue,
            tta=self.executor.tta,
        )


@dataclass(frozen=True)
class Predictor:
    models: Sequence[Model]
    engine: Engine
    readers: Readers
    threads: int
    """For a slide's survey."""
    min_tissue: float | None
    embeddings: bool
    force: bool

    def __call__(self, entry: Entry, folder: SlideFolder) -> list[Outcome]:
        if entry.fallback_mpp:
            entry = self.readers.call(entry.path, settle_mpp, entry)
        old = folder.record()
        remembered = old.min_tissue if old else MIN_TISSUE
        min_tissue = remembered if self.min_tissue is None else self.min_tissue
        fresh = folder.fresh_record(entry)
        if fresh:
            folder.update(fresh, entry, min_tissue)
        results = [folder.results(model.checkpoint.card.name) for model in self.models]
        due = {
            own: model
            for model, own in zip(self.models, results, strict=True)
            if self.force
            or not (fresh and own.answer(model.request(min_tissue), self.embeddings))
            or _exact_pixels_came(folder, own)
        }
        if due:
            self._predict(entry, folder, due, min_tissue)
        return [
            own.outcome(own.features if self.embeddings else own.predictions, own not in due)
            for own in results
        ]

    def _predict(
        self, entry: Entry, folder: SlideFolder, due: dict[Results, Model], min_tissue: float
    ) -> None:
        start = time.perf_counter()
        needs = [(m.inputs, Grid(m.inputs.sizes, m.stride, min_tissue)) for m in due.values()]
        plans = self.readers.call(entry.path, plan_windows, entry, folder, needs, self.threads)
        preparing, record = time.perf_counter() - start, folder.record()
        assert record is not None
        with ExitStack() as drafts:
            made = [
                self._job(entry, results, model, plan, drafts)
                for (results, model), plan in zip(due.items(), plans, strict=True)
            ]
            times = self.engine.run(entry.id, [job for job, _ in made])
            for results in due:  # only now, so that a failure leaves the earlier ones
                results.clear()
        for (results, model), (job, table) in zip(due.items(), made, strict=True):
            table.write(results.predictions)
            summary = Summary(
                **dict(model.request(min_tissue)),
                versions=_versions(),
                card=model.checkpoint.card,
                patches=len(table.boxes),
                score=table.score,
                tissue_mm2=record.tissue_mm2,
                top_patches=self._save_top_patches(results, job.plan, table, model.inputs),
                read_from=_store_kind(folder)
                if isinstance(job.plan.source, StoreSource)
                else "slide",
                device=device_name(model.executor.device),
                seconds_preparing=round(preparing, 2),
                seconds_waiting_for_pixels=round(times.waiting_for_pixels, 2),
                seconds_computing=round(times.computing, 2),
            )
            results.vouch(summary)

    def _job(
        self, entry: Entry, results: Results, model: Model, plan: Plan, drafts: ExitStack
    ) -> tuple[Job, Predictions]:
        card = model.checkpoint.card
        boxes = plan.frame.to_level0(windows_around(plan.centres, model.inputs.labelled))
        table = Predictions.blank(card.classes, boxes)
        sinks = [
            drafts.enter_context(pixel_map_sink(results.pixel_map, table, plan, model.inputs))
            if model.inputs.dense
            else table_sink(table)
        ]
        if self.embeddings:
            patching = Patching(entry.id, plan.frame, boxes, model.inputs.labelled, model.stride)
            sinks.append(drafts.enter_context(features_sink(results.features, patching, card.name)))
        return Job(plan, model.executor, sinks), table

    def _save_top_patches(
        self, results: Results, plan: Plan, table: Predictions, inputs: Inputs
    ) -> list[Spot]:
        """A row for each, with its scales side by side. Of two classes, only the second's."""
        classes = range(len(table.classes) == 2, len(table.classes))
        chosen = [
            (number, index)
            for index in classes
            for number in table.hotspots(index, max(_TOP_PATCHES // len(classes), 1))
        ]
        if not chosen:
            return []
        boxes = plan.windows[[number for number, _ in chosen]]
        rows = []
        for window in self.readers.call(plan.source.path, read_windows, plan.source, boxes):
            margins = [(inputs.reach - size) // 2 for size in inputs.sizes]
            scales = [window[m : inputs.reach - m, m : inputs.reach - m] for m in margins]
            side = (_TOP_PATCH_SIDE, _TOP_PATCH_SIDE)
            rows.append(
                np.hstack([cv2.resize(s, side, None, 0, 0, cv2.INTER_AREA) for s in scales])
            )
        save_image(results.top_patches, np.vstack(rows))
        return [table.spot(number, index) for number, index in chosen]


def _exact_pixels_came(folder: SlideFolder, results: Results) -> bool:
    """Whether the JPEG store that these came from has been replaced by a lossless one."""
    lossy = results.summary().read_from == "jpeg store"
    return lossy and folder.store.exists() and _store_kind(folder) == "store"


def _store_kind(folder: SlideFolder) -> Literal["store", "jpeg store"]:
    return "jpeg store" if Settings.read(folder.store).codec == "jpeg" else "store"


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("wsi-pipeline", "torch", "timm", "onnxruntime")}
