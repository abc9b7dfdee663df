"""Sharded zarr arrays, through tensorstore."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorstore

# No fsync for each shard: a chunk that a power cut loses is caught by its checksum when read.
CONTEXT = {"file_io_sync": False}
BYTES, CHECKSUM = {"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}
_LZ4 = {"name": "blosc", "configuration": {"cname": "lz4", "clevel": 1, "shuffle": "noshuffle"}}
CHECKED_LZ4 = [BYTES, _LZ4, CHECKSUM]


def open_array(path: Path, metadata: dict[str, Any] | None = None, sparse: bool = False) -> Any:
    """Open or create an array. Reading an unwritten chunk is an error, unless it is `sparse`."""
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": str(path.absolute())},
        "fill_missing_data_reads": sparse,
        "store_data_equal_to_fill_value": True,
        "context": CONTEXT,
    }
    if metadata:
        spec |= {"metadata": metadata, "create": True}
    return tensorstore.open(spec).result()


def array_metadata(
    shape: tuple[int, ...],
    dtype: str,
    shard: tuple[int, ...],
    chunk: tuple[int, ...],
    codecs: list[Any] = CHECKED_LZ4,
) -> dict[str, Any]:
    sharding = {"chunk_shape": chunk, "codecs": codecs, "index_codecs": [BYTES, CHECKSUM]}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }


def write_small(path: Path, values: np.ndarray) -> None:
    whole = tuple(max(length, 1) for length in values.shape)
    metadata = array_metadata(values.shape, values.dtype.name, whole, whole)
    open_array(path, metadata).write(values).result()


def read_small(path: Path) -> np.ndarray:
    return np.asarray(open_array(path).read().result())
