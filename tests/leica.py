"""A Leica SCN file: a scanned area that lies somewhere on a larger canvas."""

import tifffile

NANOMETRES = 500  # a pixel


def write_leica(path, pixels, origin):
    height, width = pixels.shape[:2]
    left, top, across, down = (NANOMETRES * length for length in (*origin, width, height))
    description = f"""<?xml version="1.0"?>
<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection name="c" sizeX="{left + across + 100_000}" sizeY="{top + down + 100_000}">
<image name="main">
<pixels sizeX="{width}" sizeY="{height}">
<dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/>
</pixels>
<view sizeX="{across}" sizeY="{down}" offsetX="{left}" offsetY="{top}"/>
<scanSettings>
<objectiveSettings><objective>20</objective></objectiveSettings>
<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>
</scanSettings>
</image></collection></scn>"""
    scale = {"resolution": (1e7 / NANOMETRES,) * 2, "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, pixels, tile=(256, 256), description=description, metadata=None, **scale)
    return path
