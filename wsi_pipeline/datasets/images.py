"""Loose images, brought to a model's scale and cut into its windows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from ..errors import DataError
from ..geometry import Box, Pixels, Points
from ..models.card import Inputs
from ..slides.image import image_size, read_image
from ..slides.resolution import require_fine_enough, require_plausible
from .items import Item


@dataclass(frozen=True)
class LooseImage:
    path: Path
    size: tuple[int, int]
    """In working pixels."""

    @classmethod
    def for_model(cls, item: Item, inputs: Inputs) -> Self:
        width, height = image_size(item.path)
        if inputs.whole_frames and not item.input_mpp:
            return cls(item.path, (inputs.reach, inputs.reach))
        factor = _enlargement(item, min(width, height), inputs)
        size = round(width * factor), round(height * factor)
        if min(size) < inputs.reach:
            raise DataError(
                f"{item.path}: at {width} × {height} px it is smaller than the model's window of"
                f" {inputs.reach / factor:.0f} px, and will not be stretched. Use larger images, or"
                " a model with a smaller window."
            )
        return cls(item.path, size)

    def centres(self, inputs: Inputs) -> Points:
        """As many windows as fit at the model's stride, around the image's middle.

        A segmenter's are spread from edge to edge, since every pixel needs a label.
        """

        def along(length: int) -> Points:
            if inputs.dense:
                count, half = -((inputs.reach - length) // inputs.stride) + 1, inputs.reach // 2
                return np.linspace(half, length - half, count).round().astype(np.int64)
            count = (length - inputs.reach) // inputs.stride + 1
            return (length - (count - 1) * inputs.stride) // 2 + inputs.stride * np.arange(count)

        return np.stack(np.meshgrid(*map(along, self.size)), axis=-1).reshape(-1, 2)

    def rescale(self, pixels: Pixels) -> Pixels:
        if pixels.shape[1::-1] == self.size:
            return pixels
        method = cv2.INTER_AREA if self.size[0] < pixels.shape[1] else cv2.INTER_CUBIC
        return np.asarray(cv2.resize(pixels, self.size, interpolation=method), np.uint8)

    def windows(self, inputs: Inputs) -> Pixels:
        """N×S×S×3, normalised by the rule for loose images."""
        pixels = self.rescale(inputs.stain.normalise_loose(read_image(self.path)))
        whole = Box(0, 0, *self.size)
        return np.stack(
            [pixels[Box.around(c, inputs.reach).inside(whole)] for c in self.centres(inputs)]
        )


def _enlargement(item: Item, short_side: int, inputs: Inputs) -> float:
    if item.input_mpp:
        if not inputs.mpp:
            raise DataError(
                f"{item.path}: has a stated resolution, but the model was trained without one."
                " Give that of its training images with --mpp."
            )
        require_plausible("--input-mpp", item.input_mpp)
        require_fine_enough(
            item.path, (item.input_mpp,) * 2, max(inputs.mpp, (inputs.finest_mpp or 0) / 2)
        )
        return item.input_mpp / inputs.mpp
    # Only an image of the training images' size is taken to be of their kind.
    if inputs.image_sides and inputs.image_sides[0] <= short_side <= inputs.image_sides[1]:
        return inputs.image_mpp / inputs.mpp if inputs.image_mpp and inputs.mpp else 1.0
    theirs = "" if inputs.mpp else ", and theirs with --mpp"
    raise DataError(
        f"{item.path}: its scale is unknown, and its size is not that of the model's training"
        f" images. Give its µm/px with --input-mpp{theirs}."
    )
