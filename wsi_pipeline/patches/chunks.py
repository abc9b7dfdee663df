"""The store's image: a sharded zarr array with one chunk for each cell.

tensorstore keeps the shards. The chunks are encoded here, since it knows no JPEG, and since they
can then go straight from the thread that made them into the file.
"""

import json
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import simplejpeg
import tensorstore

from .. import arrays
from ..geometry import Box, Frame, Pixels, paste
from ..slides.resample import CELL
from .settings import Codec

SHARD = 8 * CELL
_JPEG_QUALITY = 95
_CODECS = {
    "lossless": arrays.BYTES,  # tissue is all but incompressible
    "jpeg": {"name": "imagecodecs_jpeg", "configuration": {"level": _JPEG_QUALITY}},
}
BYTES_A_CELL = {"lossless": 3 * CELL**2, "jpeg": CELL**2}
"""At most."""


class ChunkedImage:
    def __init__(self, path: Path, codec: Codec) -> None:
        self._path, self._codec = path.absolute(), codec
        # With a cache, a shard's index is read only once.
        self._context = tensorstore.Context(
            arrays.CONTEXT | {"cache_pool": {"total_bytes_limit": 2**22}}
        )
        self._shard = lru_cache(1024)(self._open_shard)

    def create(self, frame: Frame) -> None:
        """OME puts the channel first; a codec keeps the bytes interleaved all the same."""
        interleave = {"name": "transpose", "configuration": {"order": [1, 2, 0]}}
        metadata = arrays.array_metadata(
            (3, frame.bounds.height, frame.bounds.width),
            "uint8",
            (3, SHARD, SHARD),
            (3, CELL, CELL),
            [interleave, _CODECS[self._codec], arrays.CHECKSUM],
        )
        self._path.mkdir()
        text = json.dumps(metadata | {"dimension_names": ["c", "y", "x"]}, indent=2)
        (self._path / "zarr.json").write_text(text)

    def write_shard(self, cells: Iterable[tuple[Box, Pixels]]) -> None:
        """All the cells that one shard is to have. Its file is written once."""
        with tensorstore.Transaction() as transaction:
            for cell, pixels in cells:
                shard, key = self._place(cell)
                shard.with_transaction(transaction).write(key, self._encode(pixels))

    def read(self, parts: Sequence[Box], target: Pixels, target_box: Box) -> None:
        """Raises ValueError for a chunk that is damaged or was never written."""
        for part in parts:
            cells = list(part.cells(CELL, CELL))
            reads = [shard.read(key) for shard, key in map(self._place, cells)]
            for cell, read in zip(cells, reads, strict=True):
                paste(
                    self._decode(read.result().value), cell, target[part.inside(target_box)], part
                )

    def _place(self, cell: Box) -> tuple[Any, bytes]:
        (row, top), (column, left) = divmod(cell.top, SHARD), divmod(cell.left, SHARD)
        return self._shard(row, column), struct.pack(">3I", 0, top // CELL, left // CELL)

    def _open_shard(self, row: int, column: int) -> Any:
        spec = {
            "driver": "zarr3_sharding_indexed",
            "base": {"driver": "file", "path": f"{self._path}/c/0/{row}/{column}"},
            "grid_shape": [1, SHARD // CELL, SHARD // CELL],
            "index_codecs": [arrays.BYTES, arrays.CHECKSUM],
        }
        return tensorstore.KvStore.open(spec, context=self._context).result()

    def _encode(self, pixels: Pixels) -> bytes:
        content: bytes = (
            simplejpeg.encode_jpeg(pixels, _JPEG_QUALITY, colorsubsampling="444")
            if self._codec == "jpeg"
            else pixels.tobytes()
        )
        return content + _checksum(content)

    def _decode(self, chunk: bytes) -> Pixels:
        content = chunk[:-4]
        if not content or _checksum(content) != chunk[-4:]:
            raise ValueError("the chunk is missing, or its checksum is wrong")
        if self._codec == "jpeg":
            return np.asarray(simplejpeg.decode_jpeg(content))
        return np.frombuffer(content, np.uint8).reshape(CELL, CELL, 3)


def _checksum(content: bytes) -> bytes:
    return struct.pack("<I", google_crc32c.value(content))
