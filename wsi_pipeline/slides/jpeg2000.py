"""JPEG 2000 tiles at half their size, for about a third of the work.

A tile holds its coarse wavelet bands first. With one level struck from its header, it is a valid
picture of half the size. imagecodecs has no option for that, and Pillow's holds Python's lock.
"""

import re
import struct

import cv2
import imagecodecs
import numpy as np

from ..geometry import Pixels

_HEADER = re.compile(
    rb"""\xff\x4f \xff\x51 \x00\x2f ..
    (?P<size>.{8}) \x00{8} (?P=size) \x00{8}          # one tile, with no offset
    \x00\x03 \x07\x01\x01 (?P<chroma>\x07..)(?P=chroma)  # three components of 8 bits
    \xff\x52 \x00\x0c \x00
    (?: \x00\x00\x01 | [\x01\x02].. ) .               # packets in order of resolution
    (?P<levels>[^\x00]) .{4}""",
    re.DOTALL | re.VERBOSE,
)
_HARMLESS = (b"\xff\x5c", b"\xff\x5d", b"\xff\x64")  # quantisation and comments
_TILE_START, _DATA_START = b"\xff\x90", b"\xff\x93"
# A coarse sample lies on the first of its two pixels, not between them.
_RECENTRE = np.array([-9, 111, 29, -3], np.float32) / 128  # cubic, by a quarter of a pixel


def has_subsampled_chroma(tile: bytes) -> bool:
    """Only then does the decoder know YCbCr for what it is."""
    header = _HEADER.match(tile)
    return header is not None and header["chroma"][1] == 2


def decode_halved(tile: bytes) -> Pixels | None:
    """None for any but the plain layout that scanners write."""
    if not (header := _HEADER.match(tile)):
        return None
    width, height = struct.unpack(">2I", header["size"])
    at = header.end()
    while tile[at : at + 2] in _HARMLESS:
        at += 2 + int.from_bytes(tile[at + 2 : at + 4])
    if (tile[at : at + 2], tile[at + 12 : at + 14]) != (_TILE_START, _DATA_START):
        return None
    if width % 4 or height % 4:
        return None
    edited = bytearray(tile)
    struct.pack_into(">6I", edited, 8, width // 2, height // 2, 0, 0, width // 2, height // 2)
    edited[header.start("levels")] -= 1
    coarse = imagecodecs.jpeg2k_decode(edited)
    recentred = cv2.sepFilter2D(
        coarse, -1, _RECENTRE, _RECENTRE, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE
    )
    return np.asarray(recentred, np.uint8)
