"""A seeded drawing of a lymph node with one metastasis, written as a pyramid of any size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile

from ..files import atomic
from ..geometry import Box, Floats, Mask, Pixels

_GLASS = (243, 242, 245)
_CAPSULE = 0.07  # as a share of the node's radius
_TEXTURE_MICRONS = 520
_LATTICE = 16  # outlines are computed at every 16th pixel and interpolated

Blob = tuple[float, float, float, float]
"""Centre and radii along x and y, as shares of the slide's width and height."""


@dataclass(frozen=True)
class SyntheticSlide:
    size: tuple[int, int] = (5200, 3900)
    mpp: float = 0.499
    seed: int = 0
    node: Blob = (0.5, 0.5, 0.42, 0.4)
    lesion: Blob = (0.64, 0.42, 0.15, 0.19)

    def in_tissue(self, x: Floats, y: Floats) -> Mask:
        """Whether level-0 points lie on the node."""
        return self._radius(self.node, x, y) < 1

    def in_lesion(self, x: Floats, y: Floats) -> Mask:
        return (self._radius(self.lesion, x, y) < 1) & (
            self._radius(self.node, x, y) < 1 - _CAPSULE
        )

    def write(self, path: Path, tile: int = 256, downsamples: Sequence[int] = (1, 4, 16)) -> Path:
        """Save it as a JPEG-tiled pyramid in Aperio's layout, a tile at a time."""
        width, height = self.size
        description = f"Aperio layout, synthetic\n{width}x{height}|MPP = {self.mpp}"
        with atomic(path) as draft, tifffile.TiffWriter(draft, bigtiff=True) as file:
            for downsample in downsamples:
                file.write(
                    self._encoded_tiles(downsample, tile),
                    shape=(height // downsample, width // downsample, 3),
                    dtype=np.uint8,
                    tile=(tile, tile),
                    compression="jpeg",
                    photometric="ycbcr",
                    subsampling=(2, 2),
                    description=description,
                    metadata=None,
                )
                if downsample == 1:  # Aperio's second page is a thumbnail
                    thumbnail = np.full((8, 8, 3), _GLASS, np.uint8)
                    file.write(thumbnail, description=description, metadata=None)
        return path

    def _encoded_tiles(self, downsample: int, tile: int) -> Iterator[bytes]:
        def encode(pixels: Pixels) -> bytes:
            return bytes(simplejpeg.encode_jpeg(pixels, 80, colorsubsampling="420"))

        period = len(self._textures[0]) // downsample
        textures = [
            np.pad(
                cv2.resize(texture, (period, period), interpolation=cv2.INTER_AREA),
                ((0, tile), (0, tile), (0, 0)),
                mode="wrap",
            )
            for texture in self._textures
        ]
        glass = np.full((tile, tile, 3), _GLASS, np.uint8)
        blank = encode(glass)
        steps = (np.arange(-1, tile // _LATTICE + 1) + 0.5) * _LATTICE

        def below(radius: Floats, limit: float) -> Pixels:
            fine = cv2.resize(radius, None, fx=_LATTICE, fy=_LATTICE)
            return np.uint8(1) * (fine[_LATTICE:-_LATTICE, _LATTICE:-_LATTICE] < limit)

        level = Box(0, 0, self.size[0] // downsample, self.size[1] // downsample)
        for box in level.cells(tile, tile):
            x, y = (box.left + steps) * downsample, (box.top + steps[:, None]) * downsample
            node = self._radius(self.node, x, y)
            if node.min() >= 1:
                yield blank
                continue
            inner = below(node, 1 - _CAPSULE)
            masks = below(node, 1), inner, inner & below(self._radius(self.lesion, x, y), 1)
            pixels, top, left = glass.copy(), box.top % period, box.left % period
            for texture, mask in zip(textures, masks, strict=True):
                cv2.copyTo(texture[top : top + tile, left : left + tile], mask, pixels)
            yield encode(pixels)

    def _radius(self, blob: Blob, x: Floats, y: Floats) -> Floats:
        """Below 1 inside an ellipse with a wavy outline."""
        across = (x / self.size[0] - blob[0]) / blob[2]
        down = (y / self.size[1] - blob[1]) / blob[3]
        angle = np.arctan2(down, across)
        waves = 0.06 * np.sin(3 * angle + self.seed) + 0.03 * np.sin(5 * angle + 2 * self.seed)
        return np.asarray(np.hypot(across, down) / (1 + waves), np.float32)

    @cached_property
    def _textures(self) -> list[Pixels]:
        """Capsule, lymphoid tissue and carcinoma, each repeating without a seam."""
        random = np.random.default_rng(self.seed)
        capsule = _Canvas((226, 165, 200), self.mpp, random)
        capsule.scatter(9, (24, 1.2), (205, 120, 175), turn=25)
        capsule.scatter(15, (20, 0.9), (240, 215, 230), turn=25)
        capsule.scatter(34, (6, 1.3), (100, 55, 135), turn=25)
        lymphoid = _Canvas((205, 155, 200), self.mpp, random)
        lymphoid.scatter(14, (4, 2), (235, 210, 232))
        lymphoid.scatter(6.2, (2.7, 2.4), (72, 40, 118))
        carcinoma = _Canvas((222, 180, 212), self.mpp, random)
        carcinoma.scatter(11, (10, 8), (196, 132, 186))
        carcinoma.scatter(14, (6, 4.4), (150, 100, 172), rim=(96, 55, 135))
        return [canvas.finish() for canvas in (capsule, lymphoid, carcinoma)]


class _Canvas:
    """A square of tissue whose edges wrap around."""

    def __init__(self, colour: Sequence[int], mpp: float, random: np.random.Generator) -> None:
        self._mpp, self._random = mpp, random
        self._side = round(_TEXTURE_MICRONS / mpp / 64) * 64 + 64
        self._pixels = np.full((self._side, self._side, 3), colour, np.uint8)

    def scatter(
        self,
        spacing: float,
        radii: tuple[float, float],
        colour: Sequence[int],
        turn: float = 180,
        rim: Sequence[int] | None = None,
    ) -> None:
        """Ellipses on a jittered grid, sized in µm; with a `rim`, open nuclei with a nucleolus."""
        random, side = self._random, self._side
        count = round(side * self._mpp / spacing)
        grid = np.indices((count, count)).reshape(2, -1).T
        for x, y in (grid + random.uniform(0.15, 0.85, grid.shape)) * side / count:
            long, short = (
                np.multiply(radii, 2 / self._mpp) * random.uniform(0.75, 1.25, 2)
            ).tolist()
            angle, shade = (
                random.uniform(-turn, turn),
                np.add(colour, random.normal(0, 12)).tolist(),
            )
            for copy_x in {x, x + side * (x < long) - side * (x > side - long)}:
                for copy_y in {y, y + side * (y < long) - side * (y > side - long)}:
                    outline = (copy_x, copy_y), (long, short), angle
                    cv2.ellipse(self._pixels, outline, shade, cv2.FILLED, cv2.LINE_AA)
                    if rim:
                        nucleolus = (copy_x + long / 9, copy_y), (short / 4, short / 4), 0
                        cv2.ellipse(self._pixels, outline, rim, 1, cv2.LINE_AA)
                        cv2.ellipse(self._pixels, nucleolus, rim, cv2.FILLED, cv2.LINE_AA)

    def finish(self) -> Pixels:
        grain = self._random.standard_normal((self._side, self._side), np.float32)
        grain = np.asarray(cv2.GaussianBlur(grain, (0, 0), 0.6 / self._mpp))
        grainy = self._pixels + (11 / grain.std()) * grain[..., None]
        return np.asarray(cv2.GaussianBlur(grainy, (0, 0), 0.3 / self._mpp).clip(0, 255), np.uint8)
