"""Time and memory of `wsi tile` as the slide grows, and as its tissue does."""

import tempfile
from pathlib import Path

from measure import WSI, run

from wsi_pipeline import PatchStore
from wsi_pipeline.slides.synthetic import SyntheticSlide

MPP = 0.2431
CASES = [  # the slide's size, and the node's radius, in pixels
    ((20_000, 10_000), 4_000),
    ((200_000, 100_000), 4_000),
    ((200_000, 100_000), 16_000),
    ((200_000, 100_000), 32_000),
]


def main():
    for (width, height), radius in CASES:
        with tempfile.TemporaryDirectory() as folder:
            scratch, node = Path(folder), (0.7, 0.55, radius / width, radius / height)
            drawing = SyntheticSlide((width, height), MPP, node=node)
            slide = drawing.write(scratch / "a.svs", tile=512, downsamples=(1, 4, 16, 64))
            cost = run([WSI, "tile", slide, "-o", scratch], scratch / "log")
            centres = len(PatchStore(scratch / "a" / "patches.zarr"))
            print(f"{width:,} × {height:,} px, {centres:,} centres: {cost}", flush=True)


if __name__ == "__main__":
    main()
