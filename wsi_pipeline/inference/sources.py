"""Where a model's pixels come from: a matching store, or else the slide. Runs in the readers."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry
from ..errors import SlideError
from ..geometry import Boxes, Frame, Pixels, Points, windows_around
from ..models.card import Inputs
from ..patches.grid import Grid
from ..patches.survey import survey_slide
from ..patches.windows import SlideImage, TissueImage
from ..pictures import tissue_picture
from ..slides import open_slide
from ..stain import Reinhard


@dataclass(frozen=True)
class StoreSource:
    path: Path


@dataclass(frozen=True)
class SlideSource:
    path: Path
    input_mpp: float | None
    mpp: float
    transform: Reinhard | None


Source = StoreSource | SlideSource


@dataclass(frozen=True)
class Plan:
    """One model's windows on one slide."""

    source: Source
    frame: Frame
    centres: Points
    windows: Boxes
    """The largest window on each centre."""


def plan_windows(
    entry: Entry, folder: SlideFolder, inputs: Inputs, grid: Grid, workers: int
) -> Plan:
    mpp = inputs.mpp
    assert mpp is not None
    if folder.store.exists() and (plan := _plan_on_store(entry, folder.store, inputs, grid, mpp)):
        return plan
    if folder.store.exists() and not entry.path.exists():
        raise SlideError(
            f"{entry.path}: is gone, and {folder.store} has other settings than this model needs or"
            " lacks some of its windows. Name the slide at its new place."
        )
    with open_slide(entry.path, entry.input_mpp) as slide:
        survey = survey_slide(slide, mpp, inputs.stain, workers, entry.mask)
    centres = grid.centres(survey.frame, survey.mask, inputs.labelled)
    folder.remember(entry, survey, grid.min_tissue)
    if not folder.store.exists():
        tissue_picture(entry.id, survey, centres, inputs.labelled).save(folder.tissue_picture)
    source = SlideSource(entry.path, entry.input_mpp, mpp, survey.transform)
    return Plan(source, survey.frame, centres, windows_around(centres, inputs.reach))


def _plan_on_store(entry: Entry, path: Path, inputs: Inputs, grid: Grid, mpp: float) -> Plan | None:
    from ..patches.store import PatchStore  # tensorstore is slow to import

    store = PatchStore(path)
    settings, frame = store.settings, store.frame
    same_pixels = (frame.mpp, settings.stain) == (mpp, inputs.stain)
    if not (same_pixels and entry.matches(settings.source, frame)):
        return None
    centres = grid.centres(frame, store.mask, inputs.labelled)
    if not store.covers(centres, inputs.reach):
        return None
    return Plan(StoreSource(path), frame, centres, windows_around(centres, inputs.reach))


def read_blocks(requests: dict[Source, Boxes]) -> list[Pixels]:
    """For each source, the block that holds its windows. Those on one slide share its tiles."""
    return [_open(source).read_block(windows) for source, windows in requests.items()]


def forget_sources() -> None:
    """For a process that lives on, since the files may change."""
    _open.cache_clear()
    _open_slide.cache_clear()


@lru_cache(4)
def _open(source: Source) -> TissueImage:
    if isinstance(source, SlideSource):
        return SlideImage(_open_slide(source.path, source.input_mpp), source.mpp, source.transform)
    from ..patches.store import PatchStore

    return PatchStore(source.path)


_open_slide = lru_cache(1)(open_slide)
