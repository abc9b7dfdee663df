"""The workspace: a folder a slide, and slides.csv and report.html over all of them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from ..errors import StoreError, UsageError
from ..files import fingerprint, sweep_drafts
from ..remote import Remote, locate
from .folder import SlideFolder
from .inputs import Entry, Slides, find_slides, state_mpp
from .outcome import COLUMNS, Outcome, write_outcomes

DEFAULT_WORKSPACE = Path("wsi-out")
_REPORT_MARK = b'<meta name="generator" content="wsi-pipeline">'


class Workspace:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.table, self.report = self.path / "slides.csv", self.path / "report.html"
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path}: is a file. Give -o a folder.")

    def folder(self, slide_id: str) -> SlideFolder:
        return SlideFolder(self.path / slide_id)

    def folders(self) -> list[SlideFolder]:
        paths = sorted(self.path.glob("[!.]*/"))
        return [SlideFolder(path) for path in paths if os.access(path, os.X_OK)]  # not lost+found

    def select(self, inputs: Slides, input_mpp: float | None = None) -> list[Entry]:
        """The slides named, or else all that are here, with their remembered scales and masks."""
        entries = find_slides(inputs) or [_remembered(folder) for folder in self.require_slides()]
        return [self._recall(entry) for entry in state_mpp(entries, input_mpp)]

    def require_slides(self) -> list[SlideFolder]:
        if folders := [folder for folder in self.folders() if folder.is_recorded()]:
            return folders
        raise UsageError(
            f"{self.path}: holds no slides. Run `wsi tile SLIDE` or `wsi run SLIDE` first, or name"
            " the workspace with -o."
        )

    def require_own_files(self) -> None:
        """A manifest is often called slides.csv too."""
        marks = {self.table: ",".join(COLUMNS).encode(), self.report: _REPORT_MARK}
        for path, mark in marks.items():
            if path.exists() and mark not in path.read_bytes()[:1024]:
                raise UsageError(
                    f"{path}: was not written by wsi, and would be replaced. Move it, or choose"
                    " another workspace with -o."
                )

    def refresh(self, report: bool = False, failures: Sequence[Outcome] = ()) -> None:
        """Rewrite slides.csv from the folders; and report.html, if it is there or asked for.

        `failures` are listed even if their folder could not take note of them.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".wsi-lock", preserve_lock_file=True):
            sweep_drafts(self.path)
            outcomes = [outcome for folder in self.folders() for outcome in folder.outcomes()]
            rows = {(own.id, own.model): own for own in (*outcomes, *failures)}
            outcomes = [rows[key] for key in sorted(rows)]
            write_outcomes(self.table, outcomes)
            if report or self.report.exists():
                from ..review.report import write_report

                write_report(self, outcomes)

    def _recall(self, entry: Entry) -> Entry:
        try:
            record = self.folder(entry.id).record()
        except StoreError:
            return entry  # it fails alone, when its turn comes
        if not record:
            return entry
        recalled = replace(
            entry, input_mpp=entry.input_mpp or record.input_mpp, mask=entry.mask or record.mask
        )
        same_place = entry.path.resolve() == locate(record.path).resolve()
        if same_place and recalled == entry:
            return entry
        present = entry.path.exists()
        if fingerprint(entry.path) == record.source.slide if present else same_place:
            return recalled
        if same_place or (not present and isinstance(entry.path, Remote)):
            return entry
        if not present:
            raise UsageError(f"{entry.path}: no such file. {self.path} has it as {record.path}.")
        raise UsageError(
            f"{entry.path} and {record.path}, which {self.path} already holds, both have the id"
            f" {entry.id!r}. Rename one, or use another workspace with -o."
        )


def _remembered(folder: SlideFolder) -> Entry:
    with suppress(StoreError):  # with a damaged record it fails alone, when its turn comes
        if record := folder.record():
            return Entry(folder.path.name, locate(record.path))
    return Entry(folder.path.name, folder.path)
