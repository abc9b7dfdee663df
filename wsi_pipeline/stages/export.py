"""`wsi export`: a workspace's contents in other tools' formats."""

from pathlib import Path
from typing import Literal

from ..cohort.folder import Outcome, SlideFolder, Status
from ..cohort.inputs import Entry, Paths
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..parallel import worker_count
from ..patches.stacks import write_stacks
from ..patches.store import PatchStore
from ..progress import Progress, silent


def export(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    format: Literal["stacks"] = "stacks",
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write each store's patches to `<id>/stacks.zarr` as plain N×S×S×3 arrays."""
    if format != "stacks":
        raise UsageError(f"--format is stacks, not {format!r}.")
    threads = worker_count(workers)

    def export_slide(entry: Entry, folder: SlideFolder) -> list[Outcome]:
        folder.require_fresh(entry)
        store = PatchStore(folder.store)
        write_stacks(store, folder.stacks, threads, progress)
        status: Status = "ok" if len(store) else "no-tissue"
        return [Outcome(entry.id, "", status, len(store), output=folder.stacks)]

    workspace = Workspace(output)
    return workspace.for_each(workspace.select(inputs), export_slide, noted=False)
