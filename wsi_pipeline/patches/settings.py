"""How a patch store was made, as its OME-Zarr 0.5 group records it."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from ..errors import StoreError
from ..files import Fingerprints, require_known_format
from ..geometry import Frame
from ..stain import Reinhard, Stain
from .grid import Grid
from .survey import Survey

FORMAT_VERSION = 1
IMAGE = "0"

Codec = Literal["lossless", "jpeg"]


class Settings(BaseModel):
    format_version: Literal[1] = 1
    source: Fingerprints
    frame: Frame
    grid: Grid
    stain: Stain
    transform: Reinhard | None
    mask_mpp: float
    codec: Codec

    @classmethod
    def of(cls, survey: Survey, grid: Grid, stain: Stain, codec: Codec = "lossless") -> Self:
        return cls(
            source=survey.source,
            frame=survey.frame,
            grid=grid,
            stain=stain,
            transform=survey.transform,
            mask_mpp=survey.mask.mpp,
            codec=codec,
        )

    @classmethod
    def read(cls, store: Path) -> Self:
        try:
            fields = json.loads((store / "zarr.json").read_bytes())["attributes"]["wsi"]
            require_known_format(store, fields, FORMAT_VERSION, StoreError)
            return cls(**fields)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise StoreError(
                f"{store}: is not a patch store. Make it with `wsi tile --force`."
            ) from error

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
