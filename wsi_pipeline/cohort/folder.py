"""One slide's folder in a workspace."""

import json
import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import simplejpeg
from pydantic import BaseModel, TypeAdapter

from ..errors import StoreError
from ..files import atomic, write_text
from ..geometry import Frame, Pixels
from ..models.checkpoint import Checkpoint
from ..patches.survey import Survey
from ..predictions import Predictions, Summary
from .inputs import Entry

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
    score_class: str = ""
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

    def require_fresh(self, entry: Entry) -> Record:
        record = self.record()
        if record is None or not entry.matches(record.source, record.frame):
            raise StoreError(
                f"{entry.path}: is new to {self.path.parent}, or has changed since. Run `wsi tile`"
                " or `wsi infer` on it first."
            )
        return record

    def current_summary(
        self, entry: Entry, checkpoint: Checkpoint, mpp: float | None
    ) -> Summary | None:
        """Of these weights' predictions for the slide as it is now, at whatever stride."""
        record, file = self.record(), self.path / checkpoint.card.name / SUMMARY
        if not (record and file.exists() and entry.matches(record.source, record.frame)):
            return None
        found = Summary.read(file)
        wanted = checkpoint.sha256, checkpoint.card.inputs.at(mpp).mpp, record.min_tissue
        return found if (found.weights_sha256, found.mpp, found.min_tissue) == wanted else None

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
        return Outcome(
            self.path.name,
            name,
            status,
            summary.patches,
            summary.score,
            "",
            "" if summary.score is None else summary.card.classes[1],
            output,
        )

    def outcomes(self) -> list[Outcome]:
        return _OUTCOMES.validate_json(self._status.read_bytes()) if self._status.exists() else []

    def note(self, outcome: Outcome) -> None:
        kept = [old for old in self.outcomes() if old.model not in ("", outcome.model)]
        if outcome.model or outcome.status == "failed" or not kept:
            kept.append(replace(outcome, output=None))
        with atomic(self._status) as draft:
            draft.write_bytes(_OUTCOMES.dump_json(kept, indent=2))


_OUTCOMES = TypeAdapter(list[Outcome])
