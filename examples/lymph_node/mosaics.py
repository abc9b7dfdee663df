"""Mosaics of PatchCamelyon tiles that stand in for 768 px windows of slides at 0.5 µm/px."""

from pathlib import Path

import cv2
import numpy as np

from wsi_pipeline.stain import Stain
from wsi_pipeline.training.augment import StainChange, flip_and_turn

CLASSES = ("normal", "tumor")
TILE, TILE_MPP = 96, 0.972
WINDOW, LABELLED, MPP = 768, 512, 0.5
SPAN = round(WINDOW * MPP / TILE_MPP)  # the window, in the tiles' pixels
CELLS = 6  # tiles along a side: enough for a window at any offset and zoom
GLASS = -1


def load_tiles(folder: Path) -> list[np.ndarray]:
    """One N×96×96×3 array for each class."""
    return [
        np.stack([cv2.imread(file, cv2.IMREAD_COLOR_RGB) for file in sorted(files)])
        for files in ((folder / name).iterdir() for name in CLASSES)
    ]


def scattered_layout(random: np.random.Generator) -> np.ndarray:
    """Neighbours say little about a tile, so the network has to judge each by itself."""
    return (random.random((CELLS, CELLS)) < random.uniform(0.2, 0.8)).astype(int)


def lesion_layout(random: np.random.Generator) -> np.ndarray:
    """As in a slide: normal tissue, tumour, or the border between them."""
    return _half_plane(random, reach=5).astype(int)


def _half_plane(random: np.random.Generator, reach: float) -> np.ndarray:
    y, x = np.mgrid[:CELLS, :CELLS] - (CELLS - 1) / 2
    angle = random.uniform(0, 2 * np.pi)
    return x * np.cos(angle) + y * np.sin(angle) > random.uniform(-reach, reach)


def mosaic(
    tiles: list[np.ndarray], layout: np.ndarray, random: np.random.Generator, mirrored: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A window in the tiles' own resolution, and the class of each pixel of its labelled part.

    Among unrelated tiles, errors average out, as they do not in a slide's uniform tissue. With
    `mirrored`, each class's part is therefore a single tile, reflected over and over.
    """
    if random.random() < 0.15:
        layout = np.where(_half_plane(random, reach=2), GLASS, layout)
    change = StainChange.draw(random)

    def tile(label: int) -> np.ndarray:
        if label == GLASS:
            return np.full((TILE, TILE, 3), 255, np.uint8)
        pixels = tiles[label][random.integers(len(tiles[label]))]
        return flip_and_turn(change.apply(pixels, Stain()), random)

    labels = layout.repeat(TILE, 0).repeat(TILE, 1)
    if mirrored:
        image, rest = np.empty((*labels.shape, 3), np.uint8), (0, len(labels) - TILE)
        for label in np.unique(layout):
            reflected = np.pad(tile(label), (rest, rest, (0, 0)), "symmetric")
            np.copyto(image, reflected, where=(labels == label)[..., None])
    else:
        image = np.vstack([np.hstack([tile(label) for label in row]) for row in layout])
    span = round(SPAN * np.exp(random.uniform(-0.12, 0.12)))
    top, left = random.integers(CELLS * TILE - span, size=2)
    margin = round(span * (1 - LABELLED / WINDOW) / 2)
    window = np.s_[top : top + span, left : left + span]
    return image[window], labels[window][margin:-margin, margin:-margin]


def enlarge(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """To 0.5 µm/px, softer or sharper, as scanners differ."""
    method = random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])
    return cv2.resize(image, (WINDOW, WINDOW), interpolation=int(method))
