"""Synthetic slides for the benchmarks, drawn once into a folder and then kept."""

import os
from concurrent.futures import ProcessPoolExecutor

import imagecodecs
import simplejpeg
import tifffile

from wsi_pipeline.slides.synthetic import SyntheticSlide

SLIDES = {  # the drawing, the tiles' side, and the levels
    "tiny": (SyntheticSlide((1_500, 1_100), 0.499), 256, (1, 4)),
    "small": (SyntheticSlide((3_001, 2_203), 0.499), 240, (1, 4)),
    "all-tissue": (SyntheticSlide((8_960, 6_720), 0.5, node=(0.5, 0.5, 9, 9)), 256, (1, 4, 16)),
    "20x-tenth": (SyntheticSlide((14_139, 10_440), 0.499), 256, (1, 4, 16)),
    "20x-medium": (SyntheticSlide((21_011, 15_493), 0.499), 256, (1, 4, 16)),
    "20x": (SyntheticSlide((44_711, 33_013), 0.499), 256, (1, 4, 16, 32)),
    "20x-large": (SyntheticSlide((80_021, 60_013), 0.499), 256, (1, 4, 16, 64)),
    "huge": (SyntheticSlide((100_000, 100_000), 0.499), 512, (1, 4, 16, 64)),
    "40x": (SyntheticSlide((43_133, 31_801), 0.2431), 240, (1, 4, 16, 32)),  # no 20× level
    "40x-full-pyramid": (SyntheticSlide((43_133, 31_801), 0.2263), 512, (1, 2, 4, 8, 16, 32)),
}
JPEG_2000 = "-jp2k"


def slide(folder, name):
    """One of SLIDES; with JPEG_2000 after its name, in that codec."""
    path = folder / f"{name}.svs"
    if path.exists():
        return path
    if name.endswith(JPEG_2000):
        return recode(slide(folder, name.removesuffix(JPEG_2000)), path)
    drawing, tile, levels = SLIDES[name]
    return drawing.write(path, tile, levels)


def cohort(folder, name, count, distinct=False):
    """One slide under `count` names: as links, or as copies that each end in other bytes."""
    source, members = slide(folder, name), folder / f"{count}-of-{name}"
    members.mkdir(exist_ok=True)
    for number in range(count):
        if distinct:
            (members / f"{number}.svs").write_bytes(source.read_bytes() + b"%d" % number)
        elif not (link := members / f"{number}.svs").exists():
            os.link(source, link)
    return members


def as_jpeg_2000(tile):
    return imagecodecs.jpeg2k_encode(simplejpeg.decode_jpeg(tile), 36, codecformat="j2k")


def recode(source, target):
    draft = target.with_suffix(".part")
    with tifffile.TiffFile(source) as old, tifffile.TiffWriter(draft, bigtiff=True) as new:
        for page in old.pages:
            same = {"description": page.description, "metadata": None, "photometric": "rgb"}
            if not page.is_tiled:
                new.write(page.asarray(), **same)
                continue
            segments = old.filehandle.read_segments(page.dataoffsets, page.databytecounts)
            tiles = [tile for tile, _ in segments]
            distinct = list(set(tiles))  # glass is one tile over and over
            with ProcessPoolExecutor() as pool:
                recoded = dict(
                    zip(distinct, pool.map(as_jpeg_2000, distinct, chunksize=64), strict=True)
                )
            layout = {"shape": page.shape, "dtype": page.dtype, "tile": page.chunks[:2]}
            new.write(map(recoded.get, tiles), compression=33005, **layout, **same)
    return draft.rename(target)
