"""The workspace: a folder a slide, and slides.csv over all of them."""

import json
import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import Literal

import simplejpeg
from pydantic import BaseModel, TypeAdapter

from ..errors import ModelError, StoreError, UsageError, WsiError
from ..files import atomic, fingerprint, write_text
from ..geometry import Frame, Pixels
from ..models.checkpoint import Checkpoint
from ..patches.survey import Survey
from ..predictions import Predictions, Summary
from ..tables import write_table
from .inputs import Entry, Slides, find_slides

DEFAULT_WORKSPACE = Path("wsi-out")
FORMAT_VERSION = 1
PREDICTIONS, SUMMARY, HEATMAP = "predictions.csv", "summary.json", "heatmap.png"
_EXPLANATION = "explanation.png"

Status = Literal["ok", "no-tissue", "failed"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What became of one slide under one model; the model is empty for a slide as such."""

    id: str
    model: str = ""
    status: Status = "ok"
    patches: int | None = None
    score: float | None = None
    """For two classes, the highest probability of the second in any window."""
    error: str = ""
    output: Path | None = None


class Record(BaseModel):
    """slide.json: what the workspace remembers of a slide."""

    format_version: Literal[1] = 1
    path: Path
    input_mpp: float | None
    mask: Path | None
    source: str
    """Fingerprints of the slide and of the user's own mask."""
    frame: Frame
    overview_mpp: float
    min_tissue: float

    @property
    def fingerprint(self) -> str:
        """Of the slide alone."""
        return self.source.split("+")[0]


class SlideFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / "patches.zarr"
        self.stacks = path / "stacks.zarr"
        self.tissue_picture = path / "tissue.png"
        self._record = path / "slide.json"
        self._overview = path / "overview.jpg"
        self._status = path / "status.json"

    def record(self) -> Record | None:
        if not self._record.exists():
            return None
        try:
            saved = json.loads(self._record.read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise StoreError(f"{self.path}: was written by a newer wsi-pipeline. Upgrade.")
            return Record(**saved)
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"{self._record}: is damaged. Delete it and tile again.") from error

    def overview(self) -> Pixels:
        return simplejpeg.decode_jpeg(self._overview.read_bytes())  # type: ignore[no-any-return]

    def models(self) -> list[str]:
        return sorted(file.parent.name for file in self.path.glob(f"*/{SUMMARY}"))

    def remember(self, entry: Entry, survey: Survey, min_tissue: float) -> None:
        """Record a slide. Outputs made from other pixels, or at another scale, are deleted."""
        old = self.record()
        new = Record(
            path=entry.path.parent.resolve() / entry.path.name,
            input_mpp=entry.input_mpp,
            mask=entry.mask.resolve() if entry.mask else None,
            source=survey.source,
            frame=survey.frame,
            overview_mpp=survey.overview_mpp,
            min_tissue=min_tissue,
        )
        if old and (old.source, old.frame.slide_mpp) != (new.source, new.frame.slide_mpp):
            log.warning("%s: the slide, its scale or its mask changed; dropping results", entry.id)
            for model in self.models():
                self.clear_model(model)
            for store in filter(Path.exists, (self.store, self.stacks)):
                shutil.rmtree(store)
            self._status.unlink(missing_ok=True)
        with atomic(self._record) as record, atomic(self._overview) as overview:
            overview.write_bytes(simplejpeg.encode_jpeg(survey.overview, 92))
            record.write_text(new.model_dump_json(indent=2), encoding="utf-8")

    def explanation(self, model: str) -> Path:
        return self.path / model / _EXPLANATION

    def is_current(self, entry: Entry, checkpoint: Checkpoint, tta: bool = False) -> bool:
        """Whether it holds these weights' predictions for this slide; with TTA, if asked."""
        record, file = self.record(), self.path / checkpoint.card.name / SUMMARY
        if not (record and file.exists() and entry.matches(record.source, record.frame)):
            return False
        summary = Summary.read(file)
        return summary.weights_sha256 == checkpoint.sha256 and summary.tta >= tta

    def save_predictions(self, table: Predictions, summary: Summary) -> Outcome:
        results = self.path / summary.card.name
        self.clear_model(summary.card.name)
        table.write(results / PREDICTIONS)
        write_text(results / SUMMARY, summary.model_dump_json(indent=2))
        return self.outcome(summary, results / PREDICTIONS)

    def clear_model(self, model: str) -> None:
        """The summary is written last and deleted first: its presence vouches for the rest."""
        for name in (SUMMARY, HEATMAP, _EXPLANATION, PREDICTIONS):
            (self.path / model / name).unlink(missing_ok=True)

    def outcome(self, summary: Summary, output: Path) -> Outcome:
        status: Status = "ok" if summary.patches else "no-tissue"
        name = summary.card.name
        return Outcome(self.path.name, name, status, summary.patches, summary.score, output=output)

    def outcomes(self) -> list[Outcome]:
        return _OUTCOMES.validate_json(self._status.read_bytes()) if self._status.exists() else []

    def note(self, outcome: Outcome) -> None:
        kept = [old for old in self.outcomes() if old.model not in ("", outcome.model)]
        if outcome.model or outcome.status == "failed" or not kept:
            kept.append(replace(outcome, output=None))
        with atomic(self._status) as draft:
            draft.write_bytes(_OUTCOMES.dump_json(kept, indent=2))


_OUTCOMES = TypeAdapter(list[Outcome])


class Workspace:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path}: is a file. Give -o a folder.")

    def folder(self, slide_id: str) -> SlideFolder:
        return SlideFolder(self.path / slide_id)

    def select(
        self, inputs: Slides, input_mpp: float | None = None, recall_masks: bool = True
    ) -> list[Entry]:
        """The slides named, or else all that are here, with their remembered resolutions."""
        if entries := find_slides(inputs, input_mpp):
            return [self._recall(entry, recall_masks) for entry in entries]
        entries = [
            Entry(
                folder.path.name,
                record.path,
                record.input_mpp if input_mpp is None else input_mpp,
                record.mask,
            )
            for folder in self._folders()
            if (record := folder.record())
        ]
        if not entries:
            raise UsageError(
                f"{self.path}: holds no slides. Run `wsi tile SLIDE` first, or name the workspace"
                " with -o."
            )
        return entries

    def for_each(
        self,
        entries: list[Entry],
        work: Callable[[Entry, SlideFolder], list[Outcome]],
        models: Sequence[str] = ("",),
        note_failures: bool = True,
    ) -> list[Outcome]:
        """Do `work` on every slide. One that fails is logged, noted under `models`, and skipped.

        Stages that only present results do not note failures, which would hide the first cause.
        """
        outcomes = []
        try:
            for entry in entries:
                folder = self.folder(entry.id)
                try:
                    results = work(entry, folder)
                except (ModelError, UsageError):
                    raise  # it would be the same for every slide
                except Exception as error:
                    known = isinstance(error, WsiError)
                    message = str(error) if known else f"{entry.path}: {error!r}"
                    log.error("%s", message, exc_info=log.isEnabledFor(logging.DEBUG))
                    results = [Outcome(entry.id, name, "failed", error=message) for name in models]
                for result in results:
                    if note_failures or result.status != "failed":
                        folder.note(result)
                outcomes += results
        finally:
            self._write_table()
        return outcomes

    def _recall(self, entry: Entry, with_mask: bool) -> Entry:
        record = self.folder(entry.id).record()
        if not record or not entry.path.exists():
            return entry
        if fingerprint(entry.path) == record.fingerprint:
            mask = entry.mask or (record.mask if with_mask else None)
            return replace(entry, input_mpp=entry.input_mpp or record.input_mpp, mask=mask)
        if entry.path.resolve() != record.path.resolve():
            raise UsageError(
                f"{entry.path} and {record.path}, which {self.path} already holds, both have the id"
                f" {entry.id!r}. Rename one, or use another workspace with -o."
            )
        return entry

    def _folders(self) -> list[SlideFolder]:
        return [SlideFolder(path) for path in sorted(self.path.glob("*/"))]

    def _write_table(self) -> None:
        columns = [field.name for field in fields(Outcome)][:-1]
        rows = [
            astuple(outcome)[:-1] for folder in self._folders() for outcome in folder.outcomes()
        ]
        write_table(self.path / "slides.csv", columns, rows)
