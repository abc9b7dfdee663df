"""Overviews with a footer for the scale bar, legends and captions."""

import math
import textwrap
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .files import write_bytes
from .geometry import Pixels, Points, windows_around
from .patches.survey import Survey

_MIN_WIDTH, _MARGIN, _LINE, _BAR = 760, 16, 22, 14
_LEGEND_HEIGHT, _MAX_FOOTER = 56, 1000
_THUMBNAIL, _JPEG_QUALITY = 160, 92
_INK = (30, 30, 30)
_OUTLINE, _ARTEFACT, _WINDOW = (0, 150, 60), (255, 170, 0), (0, 70, 200)


class Picture:
    """The overview sits unscaled at the top left, so pixel (x, y) lies at (x, y) × `mpp` µm."""

    def __init__(self, overview: Pixels, mpp: float, captions: list[str]) -> None:
        self._overview, self._captions = overview, captions
        self._footer = Image.new("RGB", (max(overview.shape[1], _MIN_WIDTH), _MAX_FOOTER), "white")
        self._draw = ImageDraw.Draw(self._footer)
        self._draw.line([0, 0, self._footer.width, 0], "silver")
        self._top, self._left = _MARGIN, _MARGIN
        self._scale_bar(mpp)

    def colour_bar(self, colours: Pixels, title: str) -> None:
        """A bar from 0 to 1, of 256×3 colours."""
        left, top = self._left, self._top
        self._footer.paste(Image.fromarray(np.tile(colours, (_BAR, 1, 1))), (left, top))
        for offset, label, anchor in ((0, "0", "la"), (128, "0.5", "ma"), (255, "1", "ra")):
            self._text(left + offset, top + _BAR + 4, label, anchor)
        self._left += 256 + _MARGIN // 2
        self._label(title)

    def swatch(
        self, fill: tuple[int, ...] | str, outline: tuple[int, ...] | str, text: str
    ) -> None:
        if self._left + _BAR + _MARGIN + _font().getlength(text) > self._footer.width:
            self._left, self._top = self._indent, self._top + _LINE
        corners = [self._left, self._top, self._left + _BAR, self._top + _BAR]
        self._draw.rectangle(corners, fill, outline, 2)
        self._left += _BAR + _MARGIN // 2
        self._label(text)

    def save(self, path: Path) -> None:
        width, top = self._footer.width, self._top + _LEGEND_HEIGHT
        for line in (line for text in self._captions for line in textwrap.wrap(text, width // 9)):
            self._text(_MARGIN, top, line)
            top += _LINE
        spare = (0, 0), (0, width - self._overview.shape[1]), (0, 0)
        footer = np.asarray(self._footer.crop((0, 0, width, min(top + _MARGIN, _MAX_FOOTER))))
        save_image(path, np.vstack([np.pad(self._overview, spare, constant_values=255), footer]))

    def _scale_bar(self, mpp: float) -> None:
        longest = 170 * mpp
        decade = 10 ** math.floor(math.log10(longest))
        microns = max(step * decade for step in (1, 2, 5) if step * decade <= longest)
        length = round(microns / mpp)
        self._draw.rectangle([_MARGIN, self._top + 4, _MARGIN + length - 1, self._top + 9], _INK)
        label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
        self._text(_MARGIN, self._top + _BAR + 4, label)
        self._left = self._indent = self._left + length + 2 * _MARGIN

    def _label(self, text: str) -> None:
        self._text(self._left, self._top - 2, text)
        self._left += round(_font().getlength(text)) + 2 * _MARGIN

    def _text(self, x: int, y: int, text: str, anchor: str = "la") -> None:
        self._draw.text((x, y), text, _INK, _font(), anchor)


def encode_image(pixels: Pixels, suffix: str) -> bytes:
    """Grey, RGB or RGBA pixels as a .png or .jpg file."""
    if pixels.ndim == 3:
        swap = cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
        pixels = np.asarray(cv2.cvtColor(pixels, swap), np.uint8)
    quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, quality)[1].tobytes()


def save_image(path: Path, pixels: Pixels) -> None:
    write_bytes(path, encode_image(pixels, path.suffix))


def thumbnail(overview: Pixels) -> Pixels:
    size = np.multiply(overview.shape[1::-1], _THUMBNAIL / max(overview.shape)).round().clip(1)
    return np.asarray(cv2.resize(overview, size.astype(int).tolist(), interpolation=cv2.INTER_AREA))


def tissue_picture(name: str, survey: Survey, centres: Points, size: int) -> Picture:
    """The outlines of the tissue and of artefacts, and the window of `size` on each centre."""
    drawn, mask, mpp = survey.overview.copy(), survey.mask, survey.overview_mpp
    corners = windows_around(centres, size) * survey.frame.mpp / mpp
    for left, top, right, bottom in np.rint(corners).astype(int).tolist():
        cv2.rectangle(drawn, (left, top), (right, bottom), _WINDOW)
    for region, colour in ((survey.artefacts, _ARTEFACT), (mask.pixels, _OUTLINE)):
        outlines, _ = cv2.findContours(
            region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        scaled = [((outline + 0.5) * mask.mpp / mpp).astype(np.int32) for outline in outlines]
        cv2.drawContours(drawn, scaled, -1, colour, 2)
    area = mask.square_millimetres
    patches = f"{len(centres):,} patches at {survey.frame.mpp:g} µm/px"
    picture = Picture(drawn, mpp, [f"{name}: {area:,.2f} mm² of tissue, {patches}"])
    picture.swatch("white", _OUTLINE, "tissue")
    picture.swatch("white", _ARTEFACT, "ink or artefact")
    picture.swatch("white", _WINDOW, f"{size} px window")
    return picture


@cache
def _font() -> ImageFont.FreeTypeFont:
    # Pillow's own font lacks µ and accents. Matplotlib's is found without its slow import.
    file = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(file), 15)
