"""For the bundled MA-DenseNet: class folders of mosaics for `wsi train`.

    python make_mosaics.py PCAM_FOLDER runs/mosaics [--mirrored]

Training mosaics hold only training tiles, and validation mosaics only validation tiles.
"""

import argparse
from pathlib import Path

import cv2
import mosaics
import numpy as np

SEED = 1
COUNTS = {"train": 1600, "valid": 240}
MIRRORED_COUNTS = {"train": 2200, "valid": 100}
SLIVERS = 0.15  # of the normal mirrored mosaics
CLEAR = 0.3  # a mosaic is kept if its tissue is at most this, or at least 1 minus this, tumour


def sliver(image, random):
    """Glass up to a line near the labelled window's border, as at the rim of any section."""
    y, x = np.indices(image.shape[:2]) / len(image) - 0.5
    angle = random.uniform(0, 2 * np.pi)
    across, down = np.cos(angle), np.sin(angle)
    corner = (abs(across) + abs(down)) * mosaics.LABELLED / mosaics.WINDOW / 2
    glass = x * across + y * down < corner * random.uniform(0.3, 0.95)
    return np.where(glass[..., None], np.uint8(255), image)


def write_split(tiles, folder, count, random, mirrored):
    written = [0, 0]
    while sum(written) < count:
        image, labels = mosaics.mosaic(tiles, mosaics.lesion_layout(random), random, mirrored)
        if not (tissue := labels[labels != mosaics.GLASS]).size:
            continue
        share = tissue.mean()
        label = int(share > 0.5)
        if min(share, 1 - share) > CLEAR or written[label] == count // 2:
            continue
        if mirrored and label and (labels == 1).mean() < CLEAR:
            continue  # too little to tell
        if mirrored and not label and random.random() < SLIVERS:
            image = sliver(image, random)
        path = folder / mosaics.CLASSES[label] / f"{written[label]}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        side = (mosaics.SPAN + 1,) * 2  # rounded up, so that the window fits
        cv2.imwrite(path, cv2.resize(image, side, interpolation=cv2.INTER_LANCZOS4)[..., ::-1])
        written[label] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcam", type=Path, help="folder with {train,valid}/{normal,tumor}")
    parser.add_argument("output", type=Path)
    parser.add_argument("--mirrored", action="store_true")
    arguments = parser.parse_args()
    random = np.random.default_rng(SEED)
    for split, count in (MIRRORED_COUNTS if arguments.mirrored else COUNTS).items():
        write_split(
            mosaics.load_tiles(arguments.pcam / split),
            arguments.output / split,
            count,
            random,
            arguments.mirrored,
        )


if __name__ == "__main__":
    main()
