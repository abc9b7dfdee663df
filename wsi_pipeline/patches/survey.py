"""A first, cheap look at a slide: its overview, its tissue and its stain."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..geometry import Box, Frame, Pixels
from ..parallel import map_ahead
from ..slides import Slide
from ..slides.resample import CELL, Resampled
from ..stain import Reinhard, Stain, glass_colour
from ..tissue import TissueMask, find_tissue

_OVERVIEW_SIDE = 1600  # px at most, unless that would be coarser than:
_OVERVIEW_COARSEST = 16.0  # µm/px, at which the smallest fragments still show
_MASK_DETAIL = 4.0  # µm; a small slide's overview is finer, and shows the sensor's noise
_STAIN_SAMPLES = 96  # cells


@dataclass(frozen=True)
class Survey:
    frame: Frame
    overview: Pixels
    """At `mask.mpp`."""
    mask: TissueMask
    transform: Reinhard | None


def survey_slide(slide: Slide, mpp: float, stain: Stain, workers: int) -> Survey:
    frame = slide.frame(mpp)
    factor = 2.0 ** math.ceil(math.log2(max(max(frame.bounds) / _OVERVIEW_SIDE, 1)))
    coarse = replace(frame, mpp=min(factor * mpp, max(_OVERVIEW_COARSEST, mpp)))
    overview = Resampled(slide, coarse).read(coarse.bounds, workers)
    _repeat_last_whole_pixels(overview)
    smooth = np.asarray(cv2.blur(overview, (int(_MASK_DETAIL / coarse.mpp) | 1,) * 2), np.uint8)
    glass = glass_colour(smooth)
    mask = find_tissue(smooth, coarse.mpp, glass)
    transform = None
    if stain.method != "none" and mask.pixels.any():
        transform = stain.fit(_sample_tissue(Resampled(slide, frame), mask, workers), glass)
    return Survey(frame, overview, mask, transform)


def _repeat_last_whole_pixels(overview: Pixels) -> None:
    """The last row and column are partly off the slide, and so paler than the tissue on them."""
    if min(overview.shape[:2]) > 1:
        overview[-1] = np.minimum(overview[-1], overview[-2])
        overview[:, -1] = np.minimum(overview[:, -1], overview[:, -2])


def _sample_tissue(image: Resampled, mask: TissueMask, workers: int) -> Pixels:
    """1×N tissue pixels at the working resolution: an overview would understate the deviation."""
    frame, bounds = image.frame, image.frame.bounds
    cells = list(bounds.cells(CELL, CELL))
    on_tissue = np.flatnonzero(mask.share(np.array(cells) * frame.mpp, frame.microns))
    chosen = np.sort(np.random.default_rng(0).permutation(on_tissue)[:_STAIN_SAMPLES])

    def tissue_of(cell: Box) -> Pixels:
        within = cell.overlap(bounds)
        rows, columns = (
            (np.arange(start, end, 3) * frame.mpp / mask.mpp).astype(int)
            for start, end in ((within.top, within.bottom), (within.left, within.right))
        )
        thinned = image.cell(cell)[within.inside(cell)][::3, ::3]
        return np.asarray(thinned[mask.pixels[np.ix_(rows, columns)]])

    return np.concatenate(list(map_ahead(tissue_of, (cells[i] for i in chosen), workers)))[None]
