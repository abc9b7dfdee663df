"""Mask images: the whole slide at any scale."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from ..errors import DataError
from ..geometry import Mask

_MAX_PIXELS = 150_000_000
_COLOURED = 64  # difference between channels that JPEG's noise does not reach


def read_mask_image(path: Path, slide_size: tuple[int, int]) -> Mask:
    """Marked is what is opaque on transparent; or else coloured; or else 1, or white on black."""
    try:
        samples = _read_samples(path)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"{path}: cannot be read as a mask ({error}). Export it again.") from error
    scale = np.divide(slide_size, samples.shape[1::-1])
    if abs(scale[0] - scale[1]) > scale.max() * max(0.02, 2 / min(samples.shape[:2])):
        raise DataError(f"{path}: has other proportions than its image. Export the whole of it.")

    opaque = samples[..., 3] > 127 if samples.shape[2] == 4 else np.True_
    colours = samples[..., :3]
    levels = colours.max(axis=2)
    coloured = (levels - colours.min(axis=2) > _COLOURED) & opaque
    top = int(levels.max())
    if coloured.any():
        hues = np.packbits(colours[coloured] > levels[coloured, None] / 2, axis=1).ravel()
        if np.bincount(hues).max() < 0.99 * len(hues):
            raise DataError(f"{path}: has marks in several colours. Save one class alone.")
        return np.asarray(coloured)
    if not opaque.all():
        return np.asarray(opaque)
    if 1 < top < 128:
        raise DataError(f"{path}: holds labels up to {top}. Save one class alone, as 1 or 255.")
    return np.asarray(levels > top // 2)


def _read_samples(path: Path) -> np.ndarray:
    """H×W×channels; of a pyramid, the finest level that fits in memory."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            pages = [level.keyframe for level in file.series[0].levels]
            fitting = [page for page in pages if page.imagewidth * page.imagelength <= _MAX_PIXELS]
            if not fitting:
                raise ValueError(f"it has no level of under {_MAX_PIXELS:,} pixels")
            if fitting[0].photometric == tifffile.PHOTOMETRIC.MINISBLACK and fitting[0].ndim == 2:
                return fitting[0].asarray().clip(0, 255).astype(np.uint8)[..., None]
    with Image.open(path) as image:
        plain = image.mode == "L" and not image.has_transparency_data
        return np.atleast_3d(np.asarray(image if plain else image.convert("RGBA")))
