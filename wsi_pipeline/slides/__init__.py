"""Reading slides: one narrow interface, with TIFF, OpenSlide, OME-Zarr and images behind it."""

from pathlib import Path

from ..errors import SlideError
from .base import Level, Slide

__all__ = ["Level", "Slide", "open_slide"]


def open_slide(path: str | Path, input_mpp: float | None = None) -> Slide:
    """Open a slide with the quickest reader that is exact for it.

    `input_mpp` is the slide's resolution in µm/px, for files that state none or a wrong one.
    """
    from .image import ImageSlide
    from .ome_zarr import ZarrSlide
    from .openslide import OpenSlideSlide
    from .tiff import TiffSlide

    path = Path(path)
    if not path.exists():
        raise SlideError(f"{path}: no such file. Check the path.")
    readers: list[type[Slide]] = (
        [ZarrSlide, OpenSlideSlide] if path.is_dir() else [TiffSlide, OpenSlideSlide, ImageSlide]
    )
    for reader in readers:
        if slide := reader.try_open(path, input_mpp):
            return slide
    raise SlideError(
        f"{path}: is not a slide in a known format, or is damaged. Copy it again, or convert it to"
        " a tiled RGB TIFF."
    )
