"""OME-Zarr 0.4 and 0.5."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..errors import SlideError
from ..geometry import Box, Pixels, white
from .base import Level, Slide, shrink
from .colour import as_rgb, not_rgb
from .scenes import choose_scene, unless_placeholder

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
        self._name = multiscale.get("name", "")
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
            stated = unless_placeholder(x, y)
        super().__init__(path, levels, stated, input_mpp)

    @classmethod
    def try_open(cls, path: Path, input_mpp: float | None) -> Self | None:
        try:
            # bioformats2raw numbers a file's images; a plain OME-Zarr is one itself.
            groups = [path] if "multiscales" in _ome(path) else sorted(path.glob("[0-9]*/"))
            scenes = [cls(path, g, _ome(g), input_mpp) for g in groups if "multiscales" in _ome(g)]
        except (ValueError, LookupError, TypeError) as error:
            raise SlideError(f"{path}: is not a valid OME-Zarr image. Export it again.") from error
        if len(scenes) < 2:
            return scenes[0] if scenes else None
        return scenes[choose_scene(path, [s._name for s in scenes], [s.size for s in scenes])]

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


def _ome(group: Path) -> Any:
    if not (group / "zarr.json").is_file():
        return json.loads((group / ".zattrs").read_bytes()) if (group / ".zattrs").is_file() else {}
    attributes = json.loads((group / "zarr.json").read_bytes()).get("attributes", {})
    if "wsi" in attributes:
        raise SlideError(f"{group}: is a patch store, with gaps. Name its slide instead.")
    return attributes.get("ome", {})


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
