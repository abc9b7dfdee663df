"""heatmap.png: probabilities in colour over the slide in grey."""

import cv2
import numpy as np

from ..geometry import Frame, Pixels
from ..pictures import Picture
from .raster import Raster

_OPACITY = 0.65
_GREYS = np.arange(256, dtype=np.uint8)
COLOURS = np.asarray(cv2.applyColorMap(_GREYS, cv2.COLORMAP_VIRIDIS), np.uint8).reshape(256, 3)[
    :, ::-1
]


def overlay_picture(
    raster: Raster,
    class_index: int,
    class_name: str,
    overview: Pixels,
    overview_frame: Frame,
    captions: list[str],
) -> Picture:
    """Whatever has no colour was not scored, so it cannot be taken for probability 0."""
    height, width = overview.shape[:2]
    across, down = overview_frame.scale
    xs, ys = (np.arange(width) + 0.5) * across, (np.arange(height) + 0.5) * down
    probability = raster.sample(xs, ys, class_index)
    colour = COLOURS[np.rint(np.nan_to_num(probability) * 255).astype(np.uint8)]
    grey = np.asarray(
        cv2.cvtColor(cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8
    )
    blend = cv2.addWeighted(colour, _OPACITY, grey, 1 - _OPACITY, 0)
    cv2.copyTo(blend, np.isfinite(probability).view(np.uint8), grey)

    picture = Picture(grey, overview_frame.mpp, captions)
    # The bar shows the colours as they appear over tissue of middling density.
    picture.colour_bar(
        (_OPACITY * COLOURS + (1 - _OPACITY) * 150).astype(np.uint8), f"P({class_name})"
    )
    picture.swatch("whitesmoke", "silver", "not scored")
    return picture
