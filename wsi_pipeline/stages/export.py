"""`wsi export`: a workspace's contents in other tools' formats."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from ..cohort.folder import SlideFolder
from ..cohort.inputs import EXPORTS, TABLE_SUFFIXES, Entry, Paths, as_locations
from ..cohort.outcome import Outcome
from ..cohort.runner import process
from ..cohort.station import Place, Stage, Work
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..datasets.items import Item, read_labelled
from ..errors import UsageError
from ..models.checkpoint import model_name
from ..parallel import worker_count
from ..progress import Progress, silent
from ..readers import Readers
from ..remote import Location
from ..tables import read_table

Format = Literal["stacks", "png", "clam", "trident", "asap", "camelyon"]
_STORE = "store"


def export(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    format: Format = "stacks",
    model: str | Path | None = None,
    groups: Mapping[str, str] | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write `<id>/stacks.zarr`, or files under `exports/<format>/`.

    With `model`, the patches, classes and regions are that model's. It may be left out where the
    workspace has only one. With "store", or with no predictions, the patches are the store's.
    """
    if format not in get_args(Format):
        raise UsageError(f"--format is one of {', '.join(get_args(Format))}, not {format!r}.")
    if model and format == "stacks":
        raise UsageError("--format stacks holds the store's patches, whatever the model. Drop it.")
    workspace, paths = Workspace(output), as_locations(inputs)
    entries = workspace.select(paths)
    stage = Export(format, workers, groups=dict(groups or {}))
    if format == "png" and not model and (table := _labelled_manifest(paths)):
        data = read_labelled(table, None, workspace)
        classes = data.classes if len(data.classes) > 1 else ("normal", *data.classes)
        stage = replace(stage, labelled={item.id: item for item in data.items}, classes=classes)
    elif format != "stacks":
        folders = [workspace.folder(entry.id) for entry in entries]
        stage = replace(stage, model=_choose_model(folders, model, format))
    if format != "stacks":
        with workspace.folder(EXPORTS).claimed():
            return process(stage, workspace, entries, progress)
    return process(stage, workspace, entries, progress)


def _labelled_manifest(paths: list[Location]) -> Path | None:
    table = paths[0] if len(paths) == 1 else None
    if isinstance(table, Path) and table.suffix.lower() in TABLE_SUFFIXES:
        return table if any(row.text("label") for row in read_table(table, "path")) else None
    return None


def _choose_model(folders: list[SlideFolder], model: str | Path | None, format: str) -> str | None:
    wanted = model_name(model) if model else None
    names = {results.path.name for folder in folders for results in folder.all_results(wanted)}
    needs_predictions = format in ("asap", "camelyon")
    if len(names) > 1:
        choices = sorted(names) + [_STORE] * (not needs_predictions)
        raise UsageError(f"Choose one of {', '.join(choices)} with --model.")
    if not names and (wanted not in (None, _STORE) or needs_predictions):
        raise UsageError(
            f"There are no predictions{f' by {model}' if model else ''} to export. Run `wsi infer`."
        )
    return min(names, default=None)


@dataclass(frozen=True)
class Export(Stage):
    noted = False

    format: Format
    workers: int | None
    model: str | None = None
    labelled: dict[str, Item] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    groups: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """Within the workspace."""
        return Path(EXPORTS, self.format, self.model or ("labels" if self.labelled else _STORE))

    def open(self, place: Place) -> tuple[Work, int]:
        readers = place.resources.enter_context(Readers(1, "wsi_pipeline.exports.writers"))

        from ..exports.writers import export_slide

        def work(entry: Entry, folder: SlideFolder) -> list[Outcome]:
            arguments = self, entry, folder, worker_count(self.workers)
            return [readers.call(entry.path, export_slide, *arguments, progress=place.progress)]

        return work, 1
