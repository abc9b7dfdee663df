"""`wsi info`: what slide files say about themselves."""

import logging
from dataclasses import dataclass, field, replace

from ..cohort.inputs import Entry, Paths, find_slides, settle_mpp, state_mpp
from ..errors import SlideError
from ..remote import Location
from ..slides import Level, open_slide

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SlideInfo:
    path: Location
    reader: str = ""
    levels: list[Level] = field(default_factory=list)
    """Empty where the file cannot be opened."""
    mpp: tuple[float, float] | None = None
    problem: str = ""
    """Why `levels` or `mpp` is missing."""


def info(inputs: Paths, *, input_mpp: float | None = None) -> list[SlideInfo]:
    """Describe each slide, as far as it can be read."""
    return [_describe(entry) for entry in state_mpp(find_slides(inputs), input_mpp)]


def _describe(entry: Entry) -> SlideInfo:
    found = SlideInfo(entry.path)
    try:
        with open_slide(entry.path, settle_mpp(entry).input_mpp) as slide:
            found = replace(found, reader=slide.reader, levels=slide.levels)
            return replace(found, mpp=slide.mpp)
    except SlideError as error:
        log.log(logging.WARNING if found.levels else logging.ERROR, "%s", error)
        return replace(found, problem=str(error))
