"""`wsi tile`: slides to patch stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry, Paths, as_locations, settle_mpp, with_mask
from ..cohort.outcome import Outcome
from ..cohort.runner import process
from ..cohort.station import Place, Stage, Work
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..files import atomic, remove
from ..parallel import map_ahead, worker_count
from ..patches.grid import MIN_TISSUE, SIZES, STRIDE, Grid
from ..patches.settings import Codec, Settings
from ..patches.survey import survey_slide
from ..pictures import tissue_picture
from ..progress import Progress, shared, silent
from ..readers import Readers
from ..slides import open_slide
from ..slides.resolution import require_plausible
from ..stain import Method, Stain
from ..stain_target import choose_stain

if TYPE_CHECKING:
    from ..patches.writer import Shards

# Threads wait for Python's lock, even two of them; but each reader takes 200 MB.
_THREADS_A_READER = 4
_FEWEST_SHARED = 500  # chunks; fewer do not repay opening the slide again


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
        count = min(max(cores // _THREADS_A_READER, 2), cores)
        needed = __name__, "wsi_pipeline.patches.writer", "wsi_pipeline.slides.tiff"
        readers = place.resources.enter_context(Readers(count, *needed))
        lanes = min(count, place.workload.slides)

        def work(entry: Entry, folder: SlideFolder) -> list[Outcome]:
            entry, skipped = readers.call(entry.path, self._look, entry, folder)
            if not skipped:
                # The picture comes last, and says that all is done.
                with atomic(folder.tissue_picture) as picture, atomic(folder.store) as store:
                    arguments = entry, folder, store, picture, cores // lanes
                    rest = readers.call(
                        entry.path, self._begin, *arguments, progress=place.progress
                    )
                    if rest:
                        _share_out(rest, entry, readers, cores // count, place.progress)
            return [readers.call(entry.path, self._conclude, entry, folder, skipped)]

        return work, lanes

    def _look(self, entry: Entry, folder: SlideFolder) -> tuple[Entry, bool]:
        """The entry with its scale settled, and whether it can be skipped."""
        entry = settle_mpp(entry)
        return entry, not self.force and self._is_done(entry, folder)

    def _begin(
        self,
        entry: Entry,
        folder: SlideFolder,
        store: Path,
        picture: Path,
        threads: int,
        progress: Progress,
    ) -> "Shards | None":
        """Do all but the shards that are worth sharing among the readers."""
        from ..patches.writer import begin_store  # tensorstore is slow to import

        with open_slide(entry.path, entry.input_mpp) as slide:
            survey = survey_slide(slide, self.mpp, self.stain, threads, entry.mask)
            centres = self.grid.centres(survey.frame, survey.mask)
            folder.remember(entry, survey, self.grid.min_tissue)
            settings = Settings.of(survey, self.grid, self.stain, self.codec)
            if folder.stacks.exists() and Settings.read(folder.stacks) != settings:
                remove(folder.stacks)
            remove(folder.tissue_picture)
            tissue_picture(entry.id, survey, centres, self.grid.middle_size).save(picture)
            windows = self.grid.worth_storing(centres, survey.frame, survey.mask)
            shards = begin_store(store, settings, survey.mask, centres, windows)
            if shards.chunks >= _FEWEST_SHARED and not slide.held_whole:
                return shards
            shards.write(slide, entry.id, threads, progress)
        return None

    def _conclude(self, entry: Entry, folder: SlideFolder, skipped: bool) -> Outcome:
        from ..patches.store import PatchStore

        record = folder.require_fresh(entry)
        folder.update(record, entry, self.grid.min_tissue)
        outcome = Outcome.counted(entry.id, len(PatchStore(folder.store)), folder.store)
        return replace(outcome, tissue_mm2=record.tissue_mm2, skipped=skipped)

    def _is_done(self, entry: Entry, folder: SlideFolder) -> bool:
        if not (folder.store.exists() and folder.tissue_picture.exists()):
            return False
        found = Settings.read(folder.store)
        made_with = found.frame.mpp, found.grid, found.stain, found.codec
        wanted = self.mpp, self.grid, self.stain, self.codec
        return made_with == wanted and folder.fresh_record(entry) is not None


def _share_out(
    shards: "Shards", entry: Entry, readers: Readers, threads: int, progress: Progress
) -> None:
    with progress(entry.id, shards.chunks, "chunks") as advance:
        joint = shared(advance)

        def write(part: "Shards") -> None:
            readers.call(entry.path, _write, part, entry, threads, progress=joint)

        list(map_ahead(write, shards.split(len(readers)), len(readers)))


def _write(shards: "Shards", entry: Entry, threads: int, progress: Progress) -> None:
    with open_slide(entry.path, entry.input_mpp) as slide:
        shards.write(slide, entry.id, threads, progress)
