"""For the bundled MA-DenseNet: class folders of mosaics for `wsi train`.

    python make_mosaics.py PCAM_FOLDER runs/mosaics

Training mosaics hold only training tiles, and validation mosaics only validation tiles.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import mosaics
import numpy as np

SEED = 1
COUNTS = {"train": 2800, "valid": 400}
MIRRORED = 0.75  # of the mosaics
SLIVERS = 0.15  # of the normal mosaics
CLEAR = 0.3  # a mosaic is kept if its tissue is at most this, or at least 1 minus this, tumour

load_tiles = cache(mosaics.load_tiles)


def sliver(image, random):
    """Glass up to a line near the labelled window's border, as at the rim of any section."""
    y, x = np.indices(image.shape[:2]) / len(image) - 0.5
    angle = random.uniform(0, 2 * np.pi)
    across, down = np.cos(angle), np.sin(angle)
    corner = (abs(across) + abs(down)) * mosaics.LABELLED / mosaics.WINDOW / 2
    glass = x * across + y * down < corner * random.uniform(0.3, 0.95)
    return np.where(glass[..., None], np.uint8(255), image)


def draw(tiles, label, random):
    """The first mosaic that is clearly of this class."""
    mirrored = random.random() < MIRRORED
    while True:
        image, labels = mosaics.mosaic(
            tiles, mosaics.lesion_layout(random, label), random, mirrored
        )
        tissue = labels[labels != mosaics.GLASS]
        too_little = label and (labels == 1).mean() < CLEAR
        if tissue.size and abs(tissue.mean() - label) <= CLEAR and not too_little:
            image = sliver(image, random) if not label and random.random() < SLIVERS else image
            if image.min() < 255:  # not all glass
                return image


def write_mosaic(source, target, number):
    label = number % 2
    image = draw(load_tiles(source), label, np.random.default_rng([SEED, number]))
    side = (mosaics.SPAN + 1,) * 2  # rounded up, so that the window fits
    path = target / mosaics.CLASSES[label] / f"{number}.bmp"  # quick to read
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, cv2.resize(image, side, interpolation=cv2.INTER_LANCZOS4)[..., ::-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcam", type=Path, help="folder with {train,valid}/{normal,tumor}")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    for split, count in COUNTS.items():
        write = partial(write_mosaic, arguments.pcam / split, arguments.output / split)
        with ProcessPoolExecutor(initializer=partial(cv2.setNumThreads, 1)) as pool:
            list(pool.map(write, range(count), chunksize=50))


if __name__ == "__main__":
    main()
