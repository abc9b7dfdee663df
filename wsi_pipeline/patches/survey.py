"""A first, cheap look at a slide: its overview, its tissue and its stain."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import SlideError
from ..files import Fingerprints
from ..geometry import Box, Frame, Mask, Pixels, Points
from ..parallel import map_ahead
from ..slides import Slide
from ..slides.base import shrink
from ..slides.resample import CELL, Resampled
from ..stain import Reinhard, Stain, glass_colour
from ..tissue import TissueMask
from ..tissue.artefacts import clear_of, find_artefacts
from ..tissue.otsu import find_tissue, is_brightfield
from .grid import Grid

_OVERVIEW_SIDE = 1600  # px at most, unless that would be coarser than:
_OVERVIEW_COARSEST = 16.0  # µm/px, at which the smallest fragments still show, or more than:
_OVERVIEW_PIXELS = 6e6
_MASK_FINEST = 4.0  # µm/px; a small slide's overview is finer, and shows the sensor's noise
_STAIN_SAMPLES, _SPECIMEN = 96, 3  # cells
_MUCH_INK = 0.25  # of the tissue's area

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    frame: Frame
    overview: Pixels
    overview_mpp: float
    mask: TissueMask
    artefacts: Mask
    """Like the mask's pixels."""
    transform: Reinhard | None
    specimen: Pixels
    """A few cells of tissue side by side, in the slide's own colours."""
    source: Fingerprints


def survey_slide(
    slide: Slide, mpp: float, stain: Stain, workers: int, own_mask: Path | None = None
) -> Survey:
    frame = slide.frame(mpp)
    coarse = replace(frame, mpp=_overview_mpp(frame))
    overview = _read_overview(slide, coarse, workers)
    if not is_brightfield(overview):
        raise SlideError(
            f"{slide.path}: is dark throughout, as fluorescence is. Only brightfield slides, such"
            " as H&E or IHC, can be used."
        )
    factor = max(int(_MASK_FINEST / coarse.mpp), 1)
    fill = [(0, -length % factor) for length in overview.shape[:2]]
    small, mask_mpp = shrink(np.pad(overview, [*fill, (0, 0)], "edge"), factor), coarse.mpp * factor
    glass = glass_colour(small)
    artefacts, grey = find_artefacts(small, mask_mpp, glass)
    if own_mask:
        from ..tissue.own import read_own_mask  # shapely is slow to import

        tissue = read_own_mask(own_mask, replace(frame, mpp=mask_mpp))
    else:
        tissue = find_tissue(small, mask_mpp, glass, artefacts, grey)
        if (ink := (artefacts & ~grey).sum()) > _MUCH_INK * tissue.sum():
            log.warning(
                "%s: %.2f mm² has the colours of pen and is left out. See tissue.png; if it is"
                " tissue, as in a trichrome stain, give --mask",
                slide.path,
                ink * mask_mpp**2 / 1e6,
            )

    transform, specimen = None, np.empty((0, 0, 3), np.uint8)
    if stain.method != "none" and tissue.any():
        stained = clear_of(artefacts, tissue, mask_mpp)
        image = Resampled(slide, frame)
        sample, specimen = _sample_tissue(image, TissueMask(stained, mask_mpp), workers)
        transform = stain.fit(sample, glass) if sample.size else None
    mask, source = TissueMask(tissue, mask_mpp), Fingerprints.of(slide.path, own_mask)
    return Survey(frame, overview, coarse.mpp, mask, artefacts, transform, specimen, source)


def _overview_mpp(frame: Frame) -> float:
    """The working resolution times a power of two, as pyramids have."""
    bounds = frame.bounds
    for_the_eye = min(max(bounds) / _OVERVIEW_SIDE, _OVERVIEW_COARSEST / frame.mpp)
    factor = max(for_the_eye, math.sqrt(bounds.area / _OVERVIEW_PIXELS), 1)
    return frame.mpp * 2.0 ** math.ceil(math.log2(factor))


def _read_overview(slide: Slide, frame: Frame, workers: int) -> Pixels:
    overview = Resampled(slide, frame).read(frame.bounds, workers)
    # The last row and column are partly off the slide, and so paler than the tissue on them.
    if min(overview.shape[:2]) > 1:
        overview[-1] = np.minimum(overview[-1], overview[-2])
        overview[:, -1] = np.minimum(overview[:, -1], overview[:, -2])
    return overview


def _sample_tissue(image: Resampled, mask: TissueMask, workers: int) -> tuple[Pixels, Pixels]:
    """1×N tissue pixels, and a specimen. An overview would understate the stain's deviation."""
    frame, bounds = image.frame, image.frame.bounds
    centres = Grid((CELL,), CELL, min_tissue=0).centres(frame, mask)
    chosen = centres[np.sort(np.random.default_rng(0).permutation(len(centres))[:_STAIN_SAMPLES])]

    def tissue_around(centre: Points) -> Pixels:
        cell = Box.around(centre, CELL)
        within = cell.overlap(bounds)
        rows, columns = (
            (np.arange(start, end, 3) * frame.mpp / mask.mpp).astype(int)
            for start, end in ((within.top, within.bottom), (within.left, within.right))
        )
        thinned = image.cell(cell)[within.inside(cell)][::3, ::3]
        return np.asarray(thinned[mask.pixels[np.ix_(rows, columns)]])

    samples = list(map_ahead(tissue_around, chosen, workers))
    fullest = chosen[np.argsort([-len(sample) for sample in samples], kind="stable")]
    shown = fullest[: len(fullest) // 2 + 1 : len(fullest) // (2 * _SPECIMEN) + 1][:_SPECIMEN]
    cells = [image.cell(Box.around(centre, CELL)) for centre in shown]
    pixels = np.concatenate([np.empty((0, 3), np.uint8), *samples])[None]
    return pixels, np.hstack([np.empty((CELL, 0, 3), np.uint8), *cells])
