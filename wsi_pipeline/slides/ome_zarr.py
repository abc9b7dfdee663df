"""OME-Zarr 0.4 and 0.5."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..errors import SlideError
from ..geometry import Box, Pixels, white
from .base import Level, Slide, shrink
from .colour import as_rgb, not_rgb

_MICRONS = {
    "nanometer": 1e-3,
    "micrometer": 1.0,
    "millimeter": 1e3,
    "centimeter": 1e4,
    "meter": 1e6,
}


class ZarrSlide(Slide):
    reader = "OME-Zarr"

    def __init__(self, path: Path, image: Path, attributes: Any, input_mpp: float | None) -> None:
        (multiscale, *_) = attributes["multiscales"]
        axes = {axis["name"].lower(): axis.get("unit") for axis in multiscale["axes"]}
        self._arrays = [
            _open_rgb(path, image / d["path"], list(axes)) for d in multiscale["datasets"]
        ]
        across_and_down = [list(axes).index(name) for name in "xy"]
        scales = [_scale(dataset)[across_and_down] for dataset in multiscale["datasets"]]
        levels = [
            Level(
                index,
                array.shape[1::-1],
                tuple((scale / scales[0]).tolist()),
                array.chunk_layout.read_chunk.shape[1::-1],
            )
            for index, (array, scale) in enumerate(zip(self._arrays, scales, strict=True))
        ]
        stated = None
        if axes["x"] in _MICRONS and axes["y"] in _MICRONS:
            shared = (
                _scale(multiscale)[across_and_down]
                if "coordinateTransformations" in multiscale
                else 1
            )
            x, y = (scales[0] * shared * [_MICRONS[axes[name]] for name in "xy"]).tolist()
            stated = x, y
        super().__init__(path, levels, stated, input_mpp)

    @classmethod
    def try_open(cls, path: Path, input_mpp: float | None) -> Self | None:
        try:
            for image in (path, path / "0"):  # bioformats2raw puts the slide in its first series
                attributes = _attributes(image)
                if "wsi" in attributes:
                    raise SlideError(
                        f"{path}: is a patch store, with gaps. Name its slide instead."
                    )
                if "multiscales" in (ome := attributes.get("ome", attributes)):
                    return cls(path, image, ome, input_mpp)
        except (ValueError, LookupError, TypeError) as error:
            raise SlideError(f"{path}: is not a valid OME-Zarr image. Export it again.") from error
        return None

    def _read_tile(self, level: Level, tile: Box) -> Pixels:
        stored = Box(*(edge * level.shrink for edge in tile))
        bounds = Box(0, 0, *self.levels[level.index].size)
        try:
            samples = (
                self._arrays[level.index][stored.overlap(bounds).inside(bounds)].read().result()
            )
        except ValueError as error:
            if str(error).startswith("NOT_FOUND"):  # writers leave out empty chunks
                return white(tile)
            raise self._corrupt(level, tile, "it cannot be decoded") from error
        return shrink(as_rgb(samples), level.shrink)


def _attributes(group: Path) -> Any:
    if (group / "zarr.json").is_file():
        return json.loads((group / "zarr.json").read_bytes()).get("attributes", {})
    return json.loads((group / ".zattrs").read_bytes()) if (group / ".zattrs").is_file() else {}


def _scale(node: Any) -> np.ndarray:
    return np.array(node["coordinateTransformations"][0]["scale"], float)


def _open_rgb(slide: Path, path: Path, axes: list[str]) -> Any:
    """The array as y, x, c."""
    import tensorstore

    if not path.resolve().is_relative_to(slide.resolve()):
        raise ValueError("a level lies outside the image")
    spec = {
        "driver": "zarr3" if (path / "zarr.json").exists() else "zarr",
        "kvstore": {"driver": "file", "path": str(path.absolute())},
        "fill_missing_data_reads": False,
    }
    array = tensorstore.open(spec).result()
    lengths = dict(zip(axes, array.shape, strict=True))
    stacked = any(length > 1 for name, length in lengths.items() if name not in "cyx")
    if stacked or lengths.get("c") != 3 or array.dtype.name not in ("uint8", "uint16"):
        raise not_rgb(slide)
    planar = array[tuple(slice(None) if name in "cyx" else 0 for name in axes)]
    return planar.transpose([[name for name in axes if name in "cyx"].index(n) for n in "yxc"])
