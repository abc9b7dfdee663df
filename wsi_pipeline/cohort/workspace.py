"""The workspace: a folder a slide, and slides.csv over all of them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import astuple, fields, replace
from pathlib import Path

from ..errors import ModelError, UsageError, WsiError
from ..files import fingerprint
from ..tables import write_table
from .folder import Outcome, SlideFolder
from .inputs import Entry, Slides, find_slides, state_mpp

DEFAULT_WORKSPACE = Path("wsi-out")

log = logging.getLogger(__name__)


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
        entries = find_slides(inputs) or [
            Entry(folder.path.name, record.path)
            for folder in self._folders()
            if (record := folder.record())
        ]
        if not entries:
            raise UsageError(
                f"{self.path}: holds no slides. Run `wsi tile SLIDE` first, or name the workspace"
                " with -o."
            )
        return [self._recall(entry, recall_masks) for entry in state_mpp(entries, input_mpp)]

    def for_each(
        self,
        entries: list[Entry],
        work: Callable[[Entry, SlideFolder], list[Outcome]],
        models: Sequence[str] = ("",),
        noted: bool = True,
    ) -> list[Outcome]:
        """Do `work` on every slide. One that fails is logged, noted under `models`, and skipped.

        What a stage that only presents results achieves is not `noted` in slides.csv.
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
                for result in results if noted else ():
                    folder.note(result)
                outcomes += results
        finally:
            self._write_table()
        return outcomes

    def _recall(self, entry: Entry, with_mask: bool) -> Entry:
        record = self.folder(entry.id).record()
        if not record:
            return entry
        same_place, present = entry.path.resolve() == record.path.resolve(), entry.path.exists()
        if fingerprint(entry.path) == record.fingerprint if present else same_place:
            mask = entry.mask or (record.mask if with_mask else None)
            return replace(entry, input_mpp=entry.input_mpp or record.input_mpp, mask=mask)
        if not present:
            raise UsageError(f"{entry.path}: no such file. {self.path} has it as {record.path}.")
        if not same_place:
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
