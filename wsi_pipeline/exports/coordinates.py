"""Patches' places and features in the h5 files of CLAM and TRIDENT.

Their `patch_size` differs: for CLAM it is the side that is read, and for TRIDENT the side after
resizing.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..files import atomic, remove
from ..geometry import Boxes, Frame

_MAGNIFICATION_AT_ONE_MICRON = 10


@dataclass(frozen=True)
class Patching:
    name: str
    frame: Frame
    boxes: Boxes
    """In level-0 pixels."""
    size: int
    stride: int
    """In working pixels."""

    @property
    def magnification(self) -> float:
        return _MAGNIFICATION_AT_ONE_MICRON / self.frame.mpp

    @property
    def overlap(self) -> int:
        return max(self.size - self.stride, 0)

    @property
    def level0_size(self) -> int:
        return round(self.size * self.frame.scale[0])

    def clam_attributes(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "patch_size": self.level0_size,
            "patch_level": 0,
            "downsample": (1.0, 1.0),
            "level_dim": self.frame.slide_size,
            "downsampled_level_dim": self.frame.slide_size,
        }

    def trident_attributes(self) -> dict[str, Any]:
        """The slide's magnification is not rounded to 20 or 40, so the patches keep their scale."""
        return {
            "name": self.name,
            "patch_size": self.size,
            "patch_size_level0": self.level0_size,
            "level0_magnification": self.magnification * self.frame.scale[0],
            "target_magnification": self.magnification,
            "overlap": self.overlap,
            "level0_width": self.frame.slide_size[0],
            "level0_height": self.frame.slide_size[1],
        }

    @contextmanager
    def file(self, path: Path, attributes: dict[str, Any]) -> Iterator[Any]:
        """An h5 file that has `coords`."""
        # Through a Python file, so that a full disk is an OSError and HDF5 takes no lock.
        with atomic(path) as draft, draft.open("w+b") as stream, h5py.File(stream, "w") as file:
            file.create_dataset("coords", data=self.boxes[:, :2]).attrs.update(attributes)
            yield file

    def write(self, path: Path, attributes: dict[str, Any]) -> Path:
        with self.file(path, attributes):
            return path


def write_clam(root: Path, patching: Patching, features: Path | None) -> Path:
    table, tensor = (root / f"{kind}_files" / f"{patching.name}.{kind}" for kind in ("h5", "pt"))
    remove(tensor)
    _copy(features, table)
    if features:
        import torch

        with h5py.File(features) as file, atomic(tensor) as draft:
            torch.save(torch.from_numpy(np.asarray(file["features"])), draft)
    return patching.write(root / "patches" / f"{patching.name}.h5", patching.clam_attributes())


def write_trident(root: Path, patching: Patching, features: Path | None) -> Path:
    """`root` is named after the model."""
    root /= f"{patching.magnification:g}x_{patching.size}px_{patching.overlap}px_overlap"
    _copy(features, root / f"features_{root.parent.name}" / f"{patching.name}.h5")
    path = root / "patches" / f"{patching.name}_patches.h5"
    return patching.write(path, patching.trident_attributes())


def _copy(source: Path | None, target: Path) -> None:
    remove(target)
    if source:
        with atomic(target) as draft:
            shutil.copyfile(source, draft)
