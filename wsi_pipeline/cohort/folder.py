"""One slide's folder in a workspace."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import simplejpeg
from filelock import FileLock
from pydantic import BaseModel, TypeAdapter

from ..errors import StoreError
from ..files import (
    DRAFT,
    Fingerprints,
    remove,
    require_known_format,
    sweep_drafts,
    write_bytes,
    write_text,
)
from ..geometry import Frame, Pixels
from ..models.checkpoint import Checkpoint
from ..patches.survey import Survey
from ..pictures import save_image, thumbnail
from ..remote import Remote, locate
from ..summary import Summary
from ..tables import same_name
from ..tissue import TissueMask
from .inputs import EXPORTS, Entry
from .outcome import Outcome
from .results import Results

FORMAT_VERSION = 1
CLAIM = ".wsi-claim"
"""Locked by the job that works in a folder. It also marks the folder as the product's own."""

log = logging.getLogger(__name__)


class Record(BaseModel):
    """slide.json: what the workspace remembers of a slide."""

    format_version: Literal[1] = 1
    path: str
    """A file, or an address without its credentials."""
    input_mpp: float | None
    mask: Path | None
    source: Fingerprints
    frame: Frame
    overview_mpp: float
    mask_mpp: float
    tissue_mm2: float
    min_tissue: float

    def entry(self, slide_id: str) -> Entry:
        return Entry(slide_id, locate(self.path), self.input_mpp, self.mask)

    @property
    def overview_frame(self) -> Frame:
        return replace(self.frame, mpp=self.overview_mpp)


class SlideFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / "patches.zarr"
        self.stacks = path / "stacks.zarr"
        self.tissue_picture = path / "tissue.png"
        self.stain_picture = path / "stain.jpg"
        self.overview_picture = path / "overview.jpg"
        self.thumbnail = path / "thumbnail.jpg"
        self.scratch = path / f"{DRAFT}-scratch"
        self._mask = path / "mask.png"
        self._record = path / "slide.json"
        self._status = path / "status.json"

    @contextmanager
    def claimed(self, patience: float = -1) -> Iterator[None]:
        """Keep other jobs out; raise `filelock.Timeout` after `patience` seconds, if it is given.

        The system holds the lock, so it ends with the job, however that ends.
        """
        if not self.is_ours():
            raise StoreError(
                f"{self.path}: holds files that wsi did not make. Choose another workspace with -o."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / CLAIM).touch()
        with FileLock(self.path / CLAIM, patience, preserve_lock_file=True):
            self._sweep()
            try:
                yield
            finally:
                self._sweep()

    def is_ours(self) -> bool:
        """Or free to become so."""
        if not self.path.is_dir():
            return not self.path.exists()
        return not any(self.path.iterdir()) or self.is_recorded() or (self.path / CLAIM).exists()

    def is_recorded(self) -> bool:
        return self._record.exists()

    def record(self) -> Record | None:
        try:
            saved = json.loads(self._record.read_bytes())
            require_known_format(self.path, saved, FORMAT_VERSION, StoreError)
            return Record(**saved)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"{self._record}: is damaged. Delete it and tile again.") from error

    def fresh_record(self, entry: Entry) -> Record | None:
        """The record, if it is of this slide as it is now."""
        record = self.record()
        return record if record and entry.matches(record.source, record.frame) else None

    def require_fresh(self, entry: Entry) -> Record:
        if record := self.fresh_record(entry):
            return record
        raise StoreError(
            f"{entry.path}: is new to {self.path.parent}, or has changed since. Run `wsi tile`"
            " or `wsi infer` on it first."
        )

    def overview(self) -> Pixels:
        return np.asarray(simplejpeg.decode_jpeg(self.overview_picture.read_bytes()))

    def mask(self, record: Record) -> TissueMask:
        encoded = np.fromfile(self._mask, np.uint8)
        return TissueMask(np.asarray(cv2.imdecode(encoded, 0)) > 0, record.mask_mpp)

    def results(self, model: str) -> Results:
        return Results(self.path / model)

    def all_results(self, model: str | None = None) -> list[Results]:
        """Of every model, or of the one that has this name in any letter case."""
        return [
            found
            for found in self._subfolders()
            if found.exist() and same_name(model or found.path.name) == same_name(found.path.name)
        ]

    def remember(self, entry: Entry, survey: Survey, min_tissue: float) -> None:
        """Record a slide. Outputs made from other pixels, or at another scale, are deleted."""
        old = self.record()
        if old and (old.source, old.frame.slide_mpp) != (survey.source, survey.frame.slide_mpp):
            queried = isinstance(entry.path, Remote) and entry.path.has_query
            if queried and old.source.slide != survey.source.slide:
                raise StoreError(
                    f"{entry.path}: differs from the slide in {self.path}, and only its query may"
                    " tell them apart. Give ids in a manifest, or delete that folder."
                )
            log.warning("%s: the slide, its scale or its mask changed; dropping results", entry.id)
            old = None
        if old is None:
            for path in (self._record, self._status, self.store, self.stacks, self.stain_picture):
                remove(path)
            for results in self._subfolders():
                results.clear()
            save_image(self.overview_picture, survey.overview)
            save_image(self.thumbnail, thumbnail(survey.overview))
            save_image(self._mask, survey.mask.pixels * np.uint8(255))
        if survey.transform and survey.specimen.size:
            normalised = survey.transform.map(survey.specimen)
            save_image(self.stain_picture, np.vstack([survey.specimen, normalised]))
        record = old or Record(
            path="",
            input_mpp=None,
            mask=None,
            source=survey.source,
            frame=survey.frame,
            overview_mpp=survey.overview_mpp,
            mask_mpp=survey.mask.mpp,
            tissue_mm2=round(survey.mask.square_millimetres, 4),
            min_tissue=min_tissue,
        )
        self.update(record, entry, min_tissue)

    def update(self, record: Record, entry: Entry, min_tissue: float) -> None:
        """Note where the slide is now, and how it is to be read."""
        path = entry.path
        changes = {
            "path": str(path.parent.resolve() / path.name if isinstance(path, Path) else path),
            "input_mpp": entry.input_mpp,
            "mask": entry.mask.resolve() if entry.mask else None,
            "min_tissue": min_tissue,
        }
        if (new := record.model_copy(update=changes)) != record:
            write_text(self._record, new.model_dump_json(indent=2))

    def current_summary(
        self, entry: Entry, checkpoint: Checkpoint, mpp: float | None
    ) -> Summary | None:
        """Of these weights' predictions for the slide as it is now, at whatever stride."""
        results = self.results(checkpoint.card.name)
        if not (results.exist() and (record := self.fresh_record(entry))):
            return None
        found = results.summary()
        wanted = checkpoint.sha256, checkpoint.card.inputs.at(mpp).mpp, record.min_tissue
        return found if (found.weights_sha256, found.mpp, found.min_tissue) == wanted else None

    def outcomes(self) -> list[Outcome]:
        """One for each model, as things stand; or the slide's own, if it failed or has no model."""
        noted, known = self._noted(), {}
        for results in self.all_results():
            try:
                known[results.path.name] = results.outcome(results.predictions)
            except (StoreError, OSError) as error:
                name = results.path.name
                known[name] = Outcome(self.path.name, name, "failed", error=str(error))
        known |= {model: own for model, own in noted.items() if own.status == "failed"}
        return [known[model] for model in sorted(known)] or list(noted.values())

    def note(self, outcome: Outcome) -> None:
        """Keep what no summary tells: a failure, or the slide's own outcome."""
        old = self._noted()
        new = {model: own for model, own in old.items() if model != outcome.model}
        if outcome.status == "failed" or not outcome.model:
            new[outcome.model] = replace(outcome, output=None, skipped=False)
        elif "" in new and new[""].status == "failed":
            del new[""]  # the slide has been read since
        if not new:
            remove(self._status)
        elif new != old:
            write_bytes(self._status, _OUTCOMES.dump_json(list(new.values()), indent=2))

    def _noted(self) -> dict[str, Outcome]:
        try:
            return {own.model: own for own in _OUTCOMES.validate_json(self._status.read_bytes())}
        except (FileNotFoundError, ValueError):  # the next outcome replaces a damaged one
            return {}

    def _subfolders(self) -> list[Results]:
        return [Results(path) for path in sorted(self.path.glob("[!.]*/"))]

    def _sweep(self) -> None:
        for below in ("**/",) if self.path.name == EXPORTS else ("", "*/"):
            sweep_drafts(self.path, below)


_OUTCOMES = TypeAdapter(list[Outcome])
