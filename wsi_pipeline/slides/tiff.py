"""The direct path: Aperio, generic and OME TIFF, with tiles read and decoded on any thread."""

import math
import re
import struct
import weakref
from pathlib import Path
from typing import Any, Self

import numpy as np
import openslide
import simplejpeg
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ..errors import SlideError
from ..geometry import Box, Pixels, white
from ..remote import Location, Remote
from . import jpeg2000
from .base import Level, Slide, shrink, true_downsample
from .colour import as_rgb, not_rgb
from .scenes import choose_scene, unless_placeholder

_EXACT_CODECS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.DEFLATE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.ZSTD,
    COMPRESSION.JPEG2000,
    COMPRESSION.APERIO_JP2000_RGB,
}
_JPEG_2000 = (COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.APERIO_JP2000_YCBC)
_DEPTHS = ((np.uint8, 8), (np.uint16, 16))
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_MICRONS = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_RESOLUTION_UNITS = {2: 25_400.0, 3: 10_000.0, 4: 1000.0, 5: 1.0}  # inch, cm, mm, µm
_MAX_JPEG_SHRINK = 8  # libjpeg can decode at a half, a quarter and an eighth


class TiffSlide(Slide):
    reader = "direct TIFF"

    def __init__(
        self,
        path: Location,
        file: tifffile.TiffFile,
        pages: list[Any],
        scene: int,
        input_mpp: float | None,
    ) -> None:
        self._file, self._pages = file, pages
        weakref.finalize(self, file.close)  # its own reference cycles would keep it open
        file.filehandle.set_lock(True)
        base = pages[0].imagewidth, pages[0].imagelength
        levels = []
        for index, page in enumerate(pages):
            if len(page.dataoffsets) != len(page.databytecounts) or not page.dataoffsets:
                raise SlideError(f"{path}: is truncated, or its header is damaged. Copy it again.")
            if np.add(page.dataoffsets, page.databytecounts).max() > file.filehandle.size:
                raise SlideError(f"{path}: is truncated. Copy it again.")
            size = page.imagewidth, page.imagelength
            tile = (
                (page.tilewidth, page.tilelength) if page.is_tiled else (size[0], page.rowsperstrip)
            )
            levels.append(Level(index, size, true_downsample(base, size, tile), tile))
        super().__init__(path, levels, _stated_mpp(file, scene), input_mpp)
        if any(len(page.dataoffsets) != math.prod(page.chunked) for page in pages):
            raise SlideError(f"{path}: lists fewer tiles than its size needs. Copy it again.")

    @classmethod
    def try_open(cls, path: Path, input_mpp: float | None) -> Self | None:
        if openslide.OpenSlide.detect_format(path) not in ("aperio", "generic-tiff", None):
            return None
        try:
            return cls._if_exact(path, tifffile.TiffFile(path), input_mpp)
        except (tifffile.TiffFileError, struct.error):
            return None

    @classmethod
    def try_open_remote(cls, remote: Remote, input_mpp: float | None) -> Self | None:
        stream: Any = remote.open()
        try:
            file = tifffile.TiffFile(stream)
            # OpenSlide cannot be asked, so whatever may be a vendor's own dialect is left to it.
            first = file.pages.first
            plain = not (first.flags - {"shaped"} or {"Make", "XMP"} & {t.name for t in first.tags})
            plain &= not first.software.startswith("MedScan")
            direct = file.is_svs or file.is_ome or plain
            return cls._if_exact(remote, file, input_mpp) if direct else None
        except (tifffile.TiffFileError, struct.error):
            return None
        finally:
            if stream.failure:
                raise stream.failure

    @classmethod
    def _if_exact(
        cls, path: Location, file: tifffile.TiffFile, input_mpp: float | None
    ) -> Self | None:
        try:
            scene = _ome_scene(path, file) if file.is_ome else 0
            pyramid = file.series[scene].levels if file.series else []
            if pyramid and (pyramid[0].keyframe.photometric in _GREY or len(pyramid[0].shape) > 3):
                raise not_rgb(path)
            if pyramid and all(_exact(level.keyframe) for level in pyramid):
                return cls(path, file, [level.keyframe for level in pyramid], scene, input_mpp)
        except BaseException:
            file.close()
            raise
        file.close()
        return None

    def _read_tile(self, level: Level, tile: Box) -> Pixels:
        page = self._pages[level.index]
        columns = -(-page.imagewidth // (tile.width * level.shrink))
        index = tile.top // tile.height * columns + tile.left // tile.width
        planes = page.shaped[0]  # above 1, each colour is stored by itself
        segments = range(index, len(page.dataoffsets), len(page.dataoffsets) // planes)
        try:
            if not all(page.databytecounts[segment] for segment in segments):
                return white(tile)  # the scanner skipped it
            if page.compression == COMPRESSION.JPEG:
                pixels = _decode_jpeg(_bytes(page, index), page, level.shrink)
            elif (half := self._halved(page, index, level)) is not None:
                pixels = shrink(half, level.shrink // 2)
            else:
                samples = np.dstack([page.decode(_bytes(page, s), s)[0][0] for s in segments])
                premultiplied = page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,)
                pixels = shrink(as_rgb(samples, premultiplied), level.shrink)
        except (ValueError, RuntimeError, IndexError) as error:
            raise self._corrupt(level, tile, error) from error
        needed = tile.overlap(Box(0, 0, *level.size))
        if pixels.shape[0] < needed.height or pixels.shape[1] < needed.width:
            raise self._corrupt(level, tile, "it is too small")
        return pixels

    @staticmethod
    def _halved(page: Any, index: int, level: Level) -> Pixels | None:
        wanted = level.shrink > 1 and page.compression in _JPEG_2000
        return jpeg2000.decode_halved(_bytes(page, index)) if wanted else None

    def close(self) -> None:
        super().close()
        self._file.close()


def _bytes(page: Any, segment: int) -> bytes:
    handle = page.parent.filehandle
    with handle.lock:
        handle.seek(page.dataoffsets[segment])
        return bytes(handle.read(page.databytecounts[segment]))


def _exact(page: Any) -> bool:
    """Whether this reader gives the page's true colours, the right way up."""
    if page.compression == COMPRESSION.JPEG:
        colours = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        samples = (page.axes, page.samplesperpixel, page.bitspersample) == ("YXS", 3, 8)
    elif page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        largest = int(np.argmax(page.databytecounts))
        colours = samples = jpeg2000.has_subsampled_chroma(_bytes(page, largest))
    else:
        colours = page.photometric == PHOTOMETRIC.RGB and page.compression in _EXACT_CODECS
        samples = page.samplesperpixel in (3, 4) and (page.dtype, page.bitspersample) in _DEPTHS
    return bool(colours and samples and page.tags.valueof("Orientation", 1) == 1)


def _decode_jpeg(data: bytes, page: Any, factor: int) -> Pixels:
    """simplejpeg raises on a truncated tile, where other decoders fill it with grey."""
    # The TIFF tag decides between RGB and YCbCr. Left to itself libjpeg guesses, wrongly for
    # Aperio's RGB tiles; so the stream's own APPn hints give way to an Adobe marker.
    transform = bytes([page.photometric == PHOTOMETRIC.YCBCR])
    adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + transform
    tables = _after_hints(page.jpegtables)[:-2] if page.jpegtables else b""
    stream = b"".join([b"\xff\xd8", adobe, tables, _after_hints(data)])
    height, width, *_ = simplejpeg.decode_jpeg_header(stream)
    in_decoder = min(factor, _MAX_JPEG_SHRINK) if height % factor == width % factor == 0 else 1
    pixels = simplejpeg.decode_jpeg(
        stream, min_height=height // in_decoder, min_width=width // in_decoder
    )
    return shrink(pixels, factor * pixels.shape[1] // width)


def _after_hints(stream: bytes) -> bytes:
    start = 2
    while stream[start] == 0xFF and 0xE0 <= stream[start + 1] <= 0xEF:
        start += 2 + int.from_bytes(stream[start + 2 : start + 4])
    return stream[start:]


def _ome_scene(path: Location, file: tifffile.TiffFile) -> int:
    sizes = [(series.keyframe.imagewidth, series.keyframe.imagelength) for series in file.series]
    return choose_scene(path, [series.name for series in file.series], sizes)


def _stated_mpp(file: tifffile.TiffFile, scene: int) -> tuple[float, float] | None:
    page = file.series[scene].keyframe
    if file.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        mpp = float(found[1].replace(",", "."))
        return mpp, mpp
    if file.ome_metadata and (stated := _ome_mpp(file.ome_metadata, scene)):
        return unless_placeholder(*stated)
    microns = _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"))
    if microns and "XResolution" in page.tags and all(page.resolution):
        return microns / page.resolution[0], microns / page.resolution[1]
    return None


def _ome_mpp(xml: str, scene: int) -> tuple[float, float] | None:
    images = tifffile.xml2dict(xml)["OME"]["Image"]
    pixels = (images[scene] if isinstance(images, list) else images)["Pixels"]
    try:
        x, y = (
            pixels[f"PhysicalSize{axis}"] * _MICRONS[pixels.get(f"PhysicalSize{axis}Unit", "µm")]
            for axis in "XY"
        )
    except KeyError:
        return None
    return x, y
