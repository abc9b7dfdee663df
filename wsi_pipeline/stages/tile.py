"""`wsi tile`: slides to patch stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry, Paths, as_locations, settle_mpp, with_mask
from ..cohort.outcome import Outcome
from ..cohort.runner import process
from ..cohort.station import Place, Stage, Work
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..files import remove
from ..parallel import worker_count
from ..patches.grid import MIN_TISSUE, SIZES, STRIDE, Grid
from ..patches.settings import Codec, Settings
from ..patches.survey import survey_slide
from ..patches.windows import SlideImage
from ..pictures import tissue_picture
from ..progress import Progress, silent
from ..readers import Readers
from ..slides import open_slide
from ..slides.resolution import require_plausible
from ..stain import Method, Stain
from ..stain_target import choose_stain

_THREADS_A_SLIDE = 4  # beyond these, Python's lock holds them up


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
    codec: Codec = "lossless",
    force: bool = False,
    workers: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Mask each slide's tissue, normalise its stain, and store it as `<id>/patches.zarr`."""
    require_plausible("--mpp", mpp)
    if codec not in get_args(Codec):
        raise UsageError(f"--codec is lossless or jpeg, not {codec!r}.")
    if not (paths := as_locations(inputs)):
        raise UsageError("Name at least one slide, folder of slides or manifest.")
    grid = Grid(tuple(sorted(set(sizes))), stride, min_tissue)
    stage = Tiling(mpp, grid, choose_stain(stain, stain_target), codec, force, workers)
    workspace = Workspace(output)
    entries = with_mask(workspace.select(paths, input_mpp), mask)
    return process(stage, workspace, entries, progress, shard, scheduler)


@dataclass(frozen=True)
class Tiling(Stage):
    mpp: float
    grid: Grid
    stain: Stain
    codec: Codec
    force: bool
    workers: int | None

    def open(self, place: Place) -> tuple[Work, int]:
        cores = worker_count(self.workers)
        lanes = max(min(cores // _THREADS_A_SLIDE, place.slides), 1)
        readers = place.resources.enter_context(Readers(lanes, "wsi_pipeline.patches.writer"))

        def work(entry: Entry, folder: SlideFolder) -> list[Outcome]:
            arguments = entry, folder, cores // lanes
            return [readers.call(entry.path, self.tile_slide, *arguments, progress=place.progress)]

        return work, lanes

    def tile_slide(
        self, entry: Entry, folder: SlideFolder, threads: int, progress: Progress
    ) -> Outcome:
        from ..patches.store import PatchStore  # only the readers need tensorstore

        entry = settle_mpp(entry)
        skipped = not self.force and self._is_done(entry, folder)
        if not skipped:
            self._write(entry, folder, threads, progress)
        record = folder.require_fresh(entry)
        folder.update(record, entry, self.grid.min_tissue)
        outcome = Outcome.counted(entry.id, len(PatchStore(folder.store)), folder.store)
        return replace(outcome, tissue_mm2=record.tissue_mm2, skipped=skipped)

    def _write(self, entry: Entry, folder: SlideFolder, threads: int, progress: Progress) -> None:
        from ..patches.writer import write_store

        with open_slide(entry.path, entry.input_mpp) as slide:
            survey = survey_slide(slide, self.mpp, self.stain, threads, entry.mask)
            centres = self.grid.centres(survey.frame, survey.mask)
            folder.remember(entry, survey, self.grid.min_tissue)
            settings = Settings.of(survey, self.grid, self.stain, self.codec)
            if folder.stacks.exists() and Settings.read(folder.stacks) != settings:
                remove(folder.stacks)
            remove(folder.tissue_picture)  # it comes last, and says that all is done
            image = SlideImage(slide, self.mpp, survey.transform)
            windows = self.grid.worth_storing(centres, survey.frame, survey.mask)
            write_store(
                folder.store, image, settings, survey.mask, centres, windows, threads, progress
            )
        tissue_picture(entry.id, survey, centres, self.grid.middle_size).save(folder.tissue_picture)

    def _is_done(self, entry: Entry, folder: SlideFolder) -> bool:
        if not (folder.store.exists() and folder.tissue_picture.exists()):
            return False
        found = Settings.read(folder.store)
        made_with = found.frame.mpp, found.grid, found.stain, found.codec
        wanted = self.mpp, self.grid, self.stain, self.codec
        return made_with == wanted and folder.fresh_record(entry) is not None
