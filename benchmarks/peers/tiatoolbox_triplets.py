"""The triplets of `wsi tile`, made with TIAToolbox:  SLIDE CENTRES.npy OUTPUT WORKERS

It is given the centres, reads only the largest window, and stores the arrays uncompressed.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import cv2
import numpy as np
import zarr
from tiatoolbox.tools.stainnorm import ReinhardNormalizer
from tiatoolbox.wsicore.wsireader import WSIReader

SIZES, MPP = (256, 512, 768), 0.5
slide, centres, output, workers = sys.argv[1], np.load(sys.argv[2]), sys.argv[3], int(sys.argv[4])
group = zarr.open_group(output, mode="w")
arrays = [
    group.create_array(
        str(s), shape=(len(centres), s, s, 3), chunks=(1, s, s, 3), dtype="u1", compressors=None
    )
    for s in SIZES
]


@cache
def reader():
    cv2.setNumThreads(1)
    return WSIReader.open(slide)


def window(centre):
    corner = np.rint(centre - SIZES[-1] / 2 * MPP / reader().info.mpp).astype(int)
    return reader().read_rect(corner, (SIZES[-1],) * 2, MPP, "mpp", pad_constant_values=255)


@cache
def normaliser():
    fitted = ReinhardNormalizer()
    fitted.fit(window(centres[len(centres) // 2]))
    return fitted


def store(number):
    pixels = normaliser().transform(window(centres[number]))
    for array, size in zip(arrays, SIZES, strict=True):
        margin = (SIZES[-1] - size) // 2
        array[number] = pixels[margin : margin + size, margin : margin + size]


with ProcessPoolExecutor(workers) as pool:
    list(pool.map(store, range(len(centres)), chunksize=32))
