"""The regions score: a model's AUC and accuracy on real Camelyon tissue, through the commands.

    python benchmarks/regions.py REGIONS_FOLDER --model madensenet [--density 0.7]

The folder has images/ and masks/ of 512 px at about 0.97 µm/px. Each region is enlarged to 1024 px
and set on glass, 512 px from the next, in one slide at 0.486 µm/px. A window counts if it lies at
least 90% on a region and holds at least 70% or at most 30% tumour.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from measure import WSI

from wsi_pipeline.evaluation.metrics import Scored

SIDE, GAP, COLUMNS, MPP, GLASS = 1024, 512, 8, 0.486, 243


def compose(folder, density):
    """The slide, its tumour mask, and each region's corner. `density` scales optical density."""
    files = sorted((folder / "images").iterdir())
    corners = GAP + (SIDE + GAP) * np.column_stack(np.divmod(range(len(files)), COLUMNS))[:, ::-1]
    width, height = corners.max(0) + SIDE + GAP
    slide, tumour = np.full((height, width, 3), GLASS, np.uint8), np.zeros((height, width), bool)
    restain = np.rint(255 * (np.arange(256) / 255) ** density).astype(np.uint8)
    for file, (left, top) in zip(files, corners, strict=True):
        place = np.s_[top : top + SIDE, left : left + SIDE]
        image = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
        slide[place] = restain[cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)]
        mask = cv2.imread(folder / "masks" / file.name, cv2.IMREAD_GRAYSCALE)
        tumour[place] = cv2.resize(mask, (SIDE, SIDE)) > 127
    return slide, tumour, corners


def score(table, tumour, corners):
    labels, probabilities, regions = [], [], []
    for row in table:
        start, size = row[:2].astype(int), row[2:4].astype(int)
        overlap = np.minimum(corners + SIDE, start + size) - np.maximum(corners, start)
        on_region = overlap.clip(0).prod(1) / size.prod()
        if on_region.max() < 0.9:
            continue
        share = tumour[start[1] :, start[0] :][: size[1], : size[0]].mean()
        if not 0.3 < share < 0.7:
            labels.append(int(share > 0.5))
            probabilities.append(row[4:])
            regions.append(on_region.argmax())
    return Scored(np.array(labels), np.array(probabilities)), np.array(regions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regions", type=Path)
    parser.add_argument("--model", action="append", required=True)
    parser.add_argument("--density", type=float, default=1, help="below 1 is a weaker stain")
    parser.add_argument("--quick", action="store_true", help="skip windows that are largely glass")
    parser.add_argument("--keep", type=Path, help="a workspace that keeps the heatmaps")
    arguments = parser.parse_args()

    slide, tumour, corners = compose(arguments.regions, arguments.density)
    with tempfile.TemporaryDirectory() as scratch:
        path, workspace = Path(scratch, "regions.tif"), arguments.keep or Path(scratch, "out")
        scale = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(path, slide, tile=(256, 256), metadata=None, **scale)
        models = [f"--model={model}" for model in arguments.model]
        for call in (
            ["tile", path, *["--min-tissue=0.7"] * arguments.quick],
            ["infer", "--stride=192", *models],
            ["heatmap"],
        ):
            subprocess.run([WSI, *call, "-o", workspace], check=True, stdout=subprocess.DEVNULL)
        for file in sorted(workspace.glob("regions/*/predictions.csv")):
            scored, regions = score(np.loadtxt(file, delimiter=",", skiprows=1), tumour, corners)
            figures, intervals = scored.summary(), scored.intervals(regions)
            results = [
                f"{name} {figures[name]:.3f} ({intervals[name][0]:.3f}–{intervals[name][1]:.3f})"
                for name in ("auc", "accuracy")
            ]
            counts = f"{len(regions)} windows, {scored.labels.sum()} of them tumour"
            print(f"{file.parent.name}: {', '.join(results)}; {counts}")


if __name__ == "__main__":
    main()
