"""From stored samples to 8-bit RGB. Embedded ICC profiles are not applied, by any reader."""

import numpy as np
from PIL import Image

from ..errors import SlideError
from ..geometry import Pixels
from ..remote import Location


def as_rgb(samples: np.ndarray, premultiplied: bool = False) -> Pixels:
    """What was not scanned is transparent, and counts as glass."""
    if samples.dtype.itemsize == 2:
        samples = ((samples + np.uint32(128)) // 257).astype(np.uint8)
    if samples.shape[2] == 3:
        return np.ascontiguousarray(samples)
    if premultiplied:
        return np.asarray(np.minimum(samples[..., :3], samples[..., 3:]) + (255 - samples[..., 3:]))
    return on_white(Image.fromarray(samples))


def on_white(image: Image.Image) -> Pixels:
    background = Image.new("RGB", image.size, "white")
    background.paste(image, mask=image)
    return np.asarray(background)


def not_rgb(path: Location) -> SlideError:
    return SlideError(
        f"{path}: is greyscale, fluorescence or a stack, not a brightfield colour image. Export"
        " one plane as RGB."
    )
