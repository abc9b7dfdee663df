"""Where a model's pixels come from: a matching store, or else the slide. Runs in the readers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

from ..cohort.folder import SlideFolder
from ..cohort.inputs import Entry
from ..errors import SlideError
from ..geometry import Box, Boxes, Frame, Pixels, Points, windows_around
from ..models.card import Inputs
from ..patches.grid import Grid
from ..patches.survey import Survey, survey_slide
from ..patches.windows import SlideImage, TissueImage
from ..pictures import tissue_picture
from ..remote import Location
from ..slides import open_slide
from ..stain import Reinhard, Stain


@dataclass(frozen=True)
class StoreSource:
    path: Path


@dataclass(frozen=True)
class SlideSource:
    path: Location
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
    entry: Entry, folder: SlideFolder, needs: Sequence[tuple[Inputs, Grid]], workers: int
) -> list[Plan]:
    """A plan for each model. Those that want the same pixels share one survey."""

    @cache
    def survey_at(mpp: float, stain: Stain) -> Survey:
        with open_slide(entry.path, entry.input_mpp) as slide:
            return survey_slide(slide, mpp, stain, workers, entry.mask)

    def on_slide(inputs: Inputs, grid: Grid) -> Plan:
        assert inputs.mpp is not None
        if folder.store.exists() and not entry.path.exists():
            raise SlideError(
                f"{entry.path}: is gone, and {folder.store} has other settings than this model"
                " needs or lacks some of its windows. Name the slide at its new place."
            )
        survey = survey_at(inputs.mpp, inputs.stain)
        centres = grid.centres(survey.frame, survey.mask, inputs.labelled)
        folder.remember(entry, survey, grid.min_tissue)
        if not folder.store.exists():
            tissue_picture(entry.id, survey, centres, inputs.labelled).save(folder.tissue_picture)
        source = SlideSource(entry.path, entry.input_mpp, inputs.mpp, survey.transform)
        return Plan(source, survey.frame, centres, windows_around(centres, inputs.reach))

    return [_on_store(entry, folder, *need) or on_slide(*need) for need in needs]


def _on_store(entry: Entry, folder: SlideFolder, inputs: Inputs, grid: Grid) -> Plan | None:
    if not (folder.store.exists() and folder.fresh_record(entry)):
        return None
    from ..patches.store import PatchStore  # tensorstore is slow to import

    store = PatchStore(folder.store)
    settings, frame = store.settings, store.frame
    same_pixels = (frame.mpp, settings.stain) == (inputs.mpp, inputs.stain)
    if not (same_pixels and entry.matches(settings.source, frame)):
        return None
    centres = grid.centres(frame, store.mask, inputs.labelled)
    if not store.covers(centres, inputs.reach):
        return None
    return Plan(StoreSource(folder.store), frame, centres, windows_around(centres, inputs.reach))


def read_blocks(requests: Sequence[tuple[Source, Boxes]], blocks: list[Pixels]) -> None:
    """Fill each block with the windows that it encloses. Sources on one slide share its tiles."""
    for (source, windows), block in zip(requests, blocks, strict=True):
        _open(source).fill_block(windows, block)


def read_windows(source: Source, windows: Boxes) -> list[Pixels]:
    return [_open(source).read(Box(*window)) for window in windows.tolist()]


def _open(source: Source) -> TissueImage:
    return _opener(source.path)(source)


@lru_cache(2)  # the slide at work and the next; each holds over 100 MB
def _opener(path: Location) -> Callable[[Source], TissueImage]:
    slide_at = cache(partial(open_slide, path))

    @cache
    def image_of(source: Source) -> TissueImage:
        if isinstance(source, SlideSource):
            return SlideImage(slide_at(source.input_mpp), source.mpp, source.transform)
        from ..patches.store import PatchStore

        return PatchStore(source.path)

    return image_of
