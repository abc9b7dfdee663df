"""Random changes that leave a label true."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ..geometry import Floats, Pixels
from ..stain import LabStats, Reinhard, Stain, glass_colour


def flip_and_turn(image: Pixels, random: np.random.Generator) -> Pixels:
    """One of the square's eight symmetries. Applied to the largest window, it serves all scales."""
    symmetry = int(random.integers(8))
    turned = cv2.transpose(image) if symmetry & 4 else image
    # OpenCV's codes: -1 flips both axes, and 0 and 1 one each.
    return np.asarray(cv2.flip(turned, symmetry % 4 - 2) if symmetry % 4 else turned, np.uint8)


def rotate(image: Pixels, random: np.random.Generator) -> Pixels:
    """By up to 45° either way, which with quarter turns is any angle. Corners are reflected."""
    side, middle = len(image), (len(image) - 1) / 2
    turn = cv2.getRotationMatrix2D((middle, middle), random.uniform(-45, 45), 1)
    turned = cv2.warpAffine(image, turn, (side, side), borderMode=cv2.BORDER_REFLECT)
    return np.asarray(turned, np.uint8)


def zoom(image: Pixels, most: float, random: np.random.Generator) -> Pixels:
    """A random square crop that loses up to `most` of the side, enlarged to the same size."""
    if not most:
        return image
    side = len(image)
    kept = round(side * random.uniform(1 - most, 1))
    top, left = random.integers(side - kept + 1, size=2)
    crop = image[top : top + kept, left : left + kept]
    return np.asarray(cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC), np.uint8)


@dataclass(frozen=True)
class StainChange:
    """One random staining.

    Within a normalised slide, a patch does not have the target's statistics; normalised alone, it
    does. A model meets both, so training normalises each image only in part, to a shifted target.
    """

    density: Floats
    """Factors on the optical density of red, green and blue."""
    completeness: float
    """1 normalises fully, 0 leaves the image's own colours."""
    shift: Floats
    spread: Floats

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        return cls(
            density=np.exp(random.normal(0, 0.2) + random.normal(0, 0.05, 3)),
            completeness=random.uniform(0.2, 1),
            shift=random.normal(0, (5, 4, 5)),
            spread=np.exp(random.normal(0, (0.12, 0.25, 0.25))),
        )

    def apply(self, image: Pixels, stain: Stain) -> Pixels:
        glass = glass_colour(image)
        transmitted = np.arange(256)[:, None, None] / np.array(glass)
        curve = np.clip(np.rint(transmitted**self.density * glass), 0, 255).astype(np.uint8)
        image = np.asarray(cv2.LUT(np.ascontiguousarray(image), curve), np.uint8)
        own = LabStats.of_tissue(image, glass)
        if stain.method == "none" or own is None:
            return stain.normalise_loose(image)
        mean = own.mean + self.completeness * np.subtract(stain.target.mean, own.mean)
        std = own.std + self.completeness * np.subtract(stain.target.std, own.std)
        target = LabStats(tuple(mean + self.shift), tuple(std * self.spread))
        return Reinhard(glass, own, target).map(image)
