"""Reading slides: one narrow interface, with TIFF, OpenSlide, OME-Zarr and images behind it."""

import tempfile
import weakref
from pathlib import Path

from ..errors import SlideError, printable
from ..remote import Location, Remote, locate
from .base import Level, Slide

__all__ = ["Level", "Slide", "open_slide"]

_SEVERAL_FILES = (".mrxs", ".dcm", ".vms", ".vmu", ".zarr")


def open_slide(path: str | Location, input_mpp: float | None = None) -> Slide:
    """Open a file or an address with the quickest reader that is exact for it.

    `input_mpp` is the slide's resolution in µm/px, for files that state none or a wrong one.
    """
    location = locate(path)
    slide = (
        _open_remote(location, input_mpp)
        if isinstance(location, Remote)
        else _open_local(location, input_mpp)
    )
    if slide is None:
        raise SlideError(
            f"{location}: is not a slide in a known format, or is damaged. Copy it again, or"
            " convert it to a tiled RGB TIFF."
        )
    return slide


def _open_local(path: Path, input_mpp: float | None) -> Slide | None:
    from .image import ImageSlide
    from .ome_zarr import ZarrSlide
    from .openslide import OpenSlideSlide
    from .tiff import TiffSlide

    if not path.exists():
        raise SlideError(f"{path}: no such file. Check the path.")
    if printable(str(path)) != str(path):
        raise SlideError(f"{path}: its name is not UTF-8. Rename it.")
    readers: list[type[Slide]] = (
        [ZarrSlide, OpenSlideSlide] if path.is_dir() else [TiffSlide, OpenSlideSlide, ImageSlide]
    )
    return next(filter(None, (reader.try_open(path, input_mpp) for reader in readers)), None)


def _open_remote(remote: Remote, input_mpp: float | None) -> Slide | None:
    """By ranges if it is a TIFF for the direct path; and otherwise from a copy."""
    from .tiff import TiffSlide

    if remote.suffix.lower() in _SEVERAL_FILES:
        raise SlideError(f"{remote}: this format is several files. Download them first.")
    if remote.takes_ranges() and (direct := TiffSlide.try_open_remote(remote, input_mpp)):
        return direct
    temporary = None if remote.scratch else tempfile.TemporaryDirectory()
    copy = remote.download(Path(temporary.name) if temporary else remote.scratch or Path())
    try:
        slide = _open_local(copy, input_mpp)
    except SlideError as error:
        raise SlideError(str(error).replace(str(copy), str(remote))) from error
    if slide:
        slide.path = remote
        if temporary:
            weakref.finalize(slide, temporary.cleanup)
    return slide
