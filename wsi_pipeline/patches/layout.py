"""The patch store on disk: an OME-Zarr 0.5 group. docs/formats.md describes it."""

import json
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import tensorstore
from pydantic import BaseModel

from ..errors import StoreError
from ..geometry import Frame
from ..slides.resample import CELL
from ..stain import Reinhard, Stain
from .grid import Grid
from .survey import Survey

FORMAT_VERSION = 1
SHARD = 8 * CELL
IMAGE = "0"

# No fsync for each shard: a chunk that a power cut loses is caught by its checksum when read.
_CONTEXT = {"file_io_sync": False}
_LZ4 = {"name": "blosc", "configuration": {"cname": "lz4", "clevel": 1, "shuffle": "noshuffle"}}
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
CHECKED_LZ4 = [_BYTES, _LZ4, {"name": "crc32c"}]


class Settings(BaseModel):
    """How a store was made."""

    format_version: Literal[1] = 1
    source: str
    """Fingerprints of the slide and of the user's own mask."""
    frame: Frame
    grid: Grid
    stain: Stain
    transform: Reinhard | None
    mask_mpp: float

    @classmethod
    def of(cls, survey: Survey, grid: Grid, stain: Stain) -> Self:
        return cls(
            source=survey.source,
            frame=survey.frame,
            grid=grid,
            stain=stain,
            transform=survey.transform,
            mask_mpp=survey.mask.mpp,
        )

    @classmethod
    def read(cls, store: Path) -> Self:
        try:
            fields = json.loads((store / "zarr.json").read_bytes())["attributes"]["wsi"]
            if fields["format_version"] > FORMAT_VERSION:
                raise StoreError(f"{store}: was written by a newer wsi-pipeline. Upgrade this one.")
            return cls(**fields)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise StoreError(f"{store}: is not a patch store. Make it with `wsi tile`.") from error

    def write(self, store: Path) -> None:
        space = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"]
        scale = {"type": "scale", "scale": [1.0, self.frame.mpp, self.frame.mpp]}
        window = {"min": 0, "max": 255, "start": 0, "end": 255}
        ome = {
            "version": "0.5",
            "multiscales": [
                {
                    "axes": [{"name": "c", "type": "channel"}, *space],
                    "datasets": [{"path": IMAGE, "coordinateTransformations": [scale]}],
                }
            ],
            "omero": {
                "channels": [{"color": c, "window": window} for c in ("FF0000", "00FF00", "0000FF")]
            },
        }
        write_group(store, {"ome": ome, "wsi": self.model_dump(mode="json")})


def write_group(path: Path, attributes: dict[str, Any]) -> None:
    path.mkdir(exist_ok=True)
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    (path / "zarr.json").write_text(json.dumps(group, indent=2))


def open_array(path: Path, metadata: dict[str, Any] | None = None) -> Any:
    """Open a zarr array, or create it from `metadata`. Reading an unwritten chunk is an error."""
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": str(path.absolute())},
        "fill_missing_data_reads": False,
        "store_data_equal_to_fill_value": True,
        "context": _CONTEXT,
    }
    if metadata:
        spec |= {"metadata": metadata, "create": True}
    return tensorstore.open(spec).result()


def create_array(
    path: Path,
    shape: tuple[int, ...],
    dtype: str,
    shard: tuple[int, ...],
    chunk: tuple[int, ...],
    codecs: list[Any] = CHECKED_LZ4,
    **extra: Any,
) -> Any:
    sharding = {
        "name": "sharding_indexed",
        "configuration": {"chunk_shape": chunk, "codecs": codecs},
    }
    grid = {"name": "regular", "configuration": {"chunk_shape": shard}}
    metadata = {"shape": shape, "data_type": dtype, "chunk_grid": grid, "codecs": [sharding]}
    return open_array(path, metadata | extra)


def create_image(store: Path, frame: Frame) -> Any:
    """The image as y, x, c. OME puts c first; a codec keeps the bytes interleaved all the same."""
    interleave = {"name": "transpose", "configuration": {"order": [1, 2, 0]}}
    array = create_array(
        store / IMAGE,
        (3, frame.bounds.height, frame.bounds.width),
        "uint8",
        (3, SHARD, SHARD),
        (3, CELL, CELL),
        [interleave, *CHECKED_LZ4],
        dimension_names=["c", "y", "x"],
    )
    return array.transpose([1, 2, 0])


def write_small(path: Path, values: np.ndarray) -> None:
    whole = tuple(max(length, 1) for length in values.shape)
    create_array(path, values.shape, values.dtype.name, whole, whole).write(values).result()
