"""Overviews with a footer for the scale bar, legends and captions."""

import math
import textwrap
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .files import atomic
from .geometry import Pixels, Points, windows_around
from .patches.survey import Survey

_MIN_WIDTH, _MARGIN, _LINE, _BAR = 760, 16, 22, 14
_LEGEND_HEIGHT = 56
_INK = (30, 30, 30)
_OUTLINE, _ARTEFACT, _WINDOW = (0, 150, 60), (255, 170, 0), (0, 70, 200)


class Picture:
    """The overview sits unscaled at the top left, so pixel (x, y) lies at (x, y) × `mpp` µm."""

    def __init__(self, overview: Pixels, mpp: float, captions: list[str]) -> None:
        height, width = overview.shape[:2]
        full_width = max(width, _MIN_WIDTH)
        lines = [line for text in captions for line in textwrap.wrap(text, full_width // 9)]
        footer = 2 * _MARGIN + _LEGEND_HEIGHT + _LINE * len(lines)
        self._image = Image.new("RGB", (full_width, height + footer), "white")
        self._image.paste(Image.fromarray(overview))
        self._draw = ImageDraw.Draw(self._image)
        self._draw.line([0, height, full_width, height], "silver")
        self._top, self._left = height + _MARGIN, _MARGIN
        for number, line in enumerate(lines):
            self._text(_MARGIN, self._top + _LEGEND_HEIGHT + _LINE * number, line)
        self._scale_bar(mpp)

    def colour_bar(self, colours: Pixels, title: str) -> None:
        """A bar from 0 to 1, of 256×3 colours."""
        left, top = self._left, self._top
        self._image.paste(Image.fromarray(np.tile(colours, (_BAR, 1, 1))), (left, top))
        for offset, label, anchor in ((0, "0", "la"), (128, "0.5", "ma"), (255, "1", "ra")):
            self._text(left + offset, top + _BAR + 4, label, anchor)
        self._left += 256 + _MARGIN // 2
        self._label(title)

    def swatch(
        self, fill: tuple[int, ...] | str, outline: tuple[int, ...] | str, text: str
    ) -> None:
        corners = [self._left, self._top, self._left + _BAR, self._top + _BAR]
        self._draw.rectangle(corners, fill, outline, 2)
        self._left += _BAR + _MARGIN // 2
        self._label(text)

    def save(self, path: Path) -> None:
        with atomic(path) as draft:
            _, encoded = cv2.imencode(
                ".png", cv2.cvtColor(np.asarray(self._image), cv2.COLOR_RGB2BGR)
            )
            draft.write_bytes(encoded.tobytes())

    def _scale_bar(self, mpp: float) -> None:
        longest = 170 * mpp
        decade = 10 ** math.floor(math.log10(longest))
        microns = max(step * decade for step in (1, 2, 5) if step * decade <= longest)
        length = round(microns / mpp)
        self._draw.rectangle([_MARGIN, self._top + 4, _MARGIN + length - 1, self._top + 9], _INK)
        label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
        self._text(_MARGIN, self._top + _BAR + 4, label)
        self._left += length + 2 * _MARGIN

    def _label(self, text: str) -> None:
        self._text(self._left, self._top - 2, text)
        self._left += round(_font().getlength(text)) + 2 * _MARGIN

    def _text(self, x: int, y: int, text: str, anchor: str = "la") -> None:
        self._draw.text((x, y), text, _INK, _font(), anchor)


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
    area = mask.pixels.sum() * mask.mpp**2 / 1e6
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
