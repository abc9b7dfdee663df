"""Colours that colour-blind readers can tell apart, and that are neither pink nor purple."""

import cv2
import numpy as np

from ..geometry import Floats, Pixels

# Viridis without its purple end, which is haematoxylin's.
_UPPER = np.linspace(72, 255, 256).round().astype(np.uint8)
SCALE = np.asarray(cv2.applyColorMap(_UPPER, cv2.COLORMAP_VIRIDIS), np.uint8).reshape(256, 3)[
    :, ::-1
]

# Okabe and Ito's palette, less its reddish purple; then some of Paul Tol's.
_CLASSES = "56B4E9 E69F00 009E73 F0E442 0072B2 D55E00 000000 999933 44AA99 663300 BBCC33 888888"
_PALETTE = np.frombuffer(bytes.fromhex(_CLASSES), np.uint8).reshape(-1, 3)


def class_colours(count: int) -> Pixels:
    """Beyond twelve classes the colours come again, paler each time."""
    rounds, places = np.divmod(np.arange(count), len(_PALETTE))
    return np.asarray(255 - (255 - _PALETTE[places]) * 0.55 ** rounds[:, None], np.uint8)


def css(colours: Pixels) -> list[str]:
    return [f"#{colour.tobytes().hex()}" for colour in colours]


def levels(probabilities: Floats) -> Pixels:
    """From 0 to 255, with 0 for NaN."""
    return np.asarray(np.fmax(probabilities, 0) * 255 + 0.5, np.uint8)


def class_layer(probabilities: Floats, shown: int | None) -> tuple[np.ndarray, Floats]:
    """Each pixel's class and its probability: the one `shown`, or else the likeliest."""
    if shown is None:
        return probabilities.argmax(2), probabilities.max(2)
    return np.full(probabilities.shape[:2], shown), probabilities[..., shown]
