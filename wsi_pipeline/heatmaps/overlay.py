"""heatmap.png: probabilities or classes in colour, over the slide in grey."""

import cv2
import numpy as np

from ..geometry import Frame, Mask, Pixels
from ..pictures import Picture
from .colours import SCALE, class_colours, class_layer, levels
from .raster import Raster

_OPACITY = 0.65
_ROWS_AT_ONCE = 256


def colour_layer(raster: Raster, frame: Frame, shown: int | None) -> Pixels:
    """RGBA over a frame. What was not scored is clear, so it cannot be taken for probability 0."""
    height, width = frame.bounds.height, frame.bounds.width
    layer = np.empty((height, width, 4), np.uint8)
    for top in range(0, height, _ROWS_AT_ONCE):
        rows = range(top, min(top + _ROWS_AT_ONCE, height))
        classes, values = class_layer(raster.seen_in(frame, rows, range(width)), shown)
        colours = class_colours(raster.classes)[classes] if shown is None else SCALE[levels(values)]
        layer[top : rows.stop] = np.dstack([colours, np.isfinite(values) * np.uint8(255)])
    return layer


def overlay_picture(
    layer: Pixels,
    overview: Pixels,
    mpp: float,
    classes: tuple[str, ...],
    shown: int | None,
    captions: list[str],
) -> Picture:
    grey = np.asarray(
        cv2.cvtColor(cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8
    )
    blend = cv2.addWeighted(
        cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), _OPACITY, grey, 1 - _OPACITY, 0
    )
    cv2.copyTo(blend, np.ascontiguousarray(layer[..., 3]), grey)

    picture = Picture(grey, mpp, captions)
    if shown is None:
        for name, colour in zip(classes, _on_tissue(class_colours(len(classes))), strict=True):
            picture.swatch(tuple(colour.tolist()), "silver", name)
    else:
        picture.colour_bar(_on_tissue(SCALE), f"P({classes[shown]})")
    picture.swatch("whitesmoke", "silver", "not scored")
    return picture


def _on_tissue(colours: Pixels) -> Pixels:
    """As they appear over tissue of middling density."""
    return (_OPACITY * colours + (1 - _OPACITY) * 150).astype(np.uint8)


def outlined(image: Pixels, mask: Mask) -> Pixels:
    """A frame with its mask tinted and outlined."""
    colour = class_colours(1)[0]
    drawn = np.where(mask[..., None], 0.75 * image + 0.25 * colour, image).astype(np.uint8)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(drawn, outlines, -1, colour.tolist(), max(len(image) // 200, 1))
    return drawn
