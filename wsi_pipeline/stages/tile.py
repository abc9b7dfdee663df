"""`wsi tile`: slides to patch stores."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..cohort.folder import Outcome, SlideFolder, Status
from ..cohort.inputs import Entry, Paths, as_paths
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..parallel import worker_count
from ..patches.grid import MIN_TISSUE, SIZES, STRIDE, Grid
from ..patches.layout import Settings
from ..patches.survey import survey_slide
from ..patches.windows import SlideImage
from ..patches.writer import write_store
from ..pictures import tissue_picture
from ..progress import Progress, silent
from ..slides import open_slide
from ..slides.resolution import require_plausible
from ..stain import Method
from ..stain_target import choose_stain


def tile(
    inputs: Paths,
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    mpp: float = 0.5,
    input_mpp: float | None = None,
    sizes: Sequence[int] = SIZES,
    stride: int = STRIDE,
    min_tissue: float = MIN_TISSUE,
    mask: str | Path | None = None,
    stain: Method = "reinhard",
    stain_target: str | Path | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Mask each slide's tissue, normalise its stain, and store it as `<id>/patches.zarr`."""
    require_plausible("--mpp", mpp)
    grid = Grid(tuple(sorted(set(sizes))), stride, min_tissue)
    staining, threads = choose_stain(stain, stain_target), worker_count(workers)
    if not (paths := as_paths(inputs)):
        raise UsageError("Name at least one slide, folder of slides or manifest.")

    def tile_slide(entry: Entry, folder: SlideFolder) -> list[Outcome]:
        with open_slide(entry.path, entry.input_mpp) as slide:
            survey = survey_slide(slide, mpp, staining, threads, entry.mask)
            centres = grid.centres(survey.frame, survey.mask)
            folder.remember(entry, survey, min_tissue)
            settings = Settings.of(survey, grid, staining)
            outdated = folder.stacks.exists() and Settings.read(folder.stacks) != settings
            image = SlideImage(slide, mpp, survey.transform)
            windows = grid.worth_storing(centres, survey.frame, survey.mask)
            write_store(
                folder.store, image, settings, survey.mask, centres, windows, threads, progress
            )
        if outdated:
            shutil.rmtree(folder.stacks)
        tissue_picture(entry.id, survey, centres, grid.middle_size).save(folder.tissue_picture)
        status: Status = "ok" if len(centres) else "no-tissue"
        return [Outcome(entry.id, "", status, len(centres), output=folder.store)]

    workspace = Workspace(output)
    entries = workspace.select(paths, input_mpp, recall_masks=False)
    if mask is not None:
        if len(entries) > 1:
            raise UsageError("--mask fits one slide. For several, give a manifest a mask column.")
        entries = [replace(entries[0], mask=Path(mask))]
    return workspace.for_each(entries, tile_slide)
