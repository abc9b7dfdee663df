"""Frames with masks: `images/` beside `masks/`, with one name for each pair."""

from collections import defaultdict
from pathlib import Path

from ..annotations.mask_image import read_mask_image
from ..errors import DataError
from ..geometry import Mask
from ..slides.image import image_size
from ..tables import same_name

_IMAGES, _MASKS = {"images", "image"}, {"masks", "mask"}
_MASK_ENDINGS = ("_mask", "-mask")


def pair_folders(folders: list[Path]) -> tuple[Path, Path] | None:
    images, masks = (
        next((folder for folder in folders if folder.name.lower() in names), None)
        for names in (_IMAGES, _MASKS)
    )
    return (images, masks) if images and masks else None


def pair_files(images: dict[Path, Path], masks: dict[Path, Path]) -> list[tuple[Path, Path]]:
    """Both map a file's path within its folder to the file. Suffixes and letter case may differ."""
    by_name = defaultdict(list)
    for within, mask in masks.items():
        name = _bare(within)
        for known_as in {name, *map(name.removesuffix, _MASK_ENDINGS)}:
            by_name[known_as].append(mask)
    for within, image in images.items():
        if len(found := by_name[_bare(within)]) != 1:
            raise DataError(
                f"{image}: has {len(found) or 'no'} masks of its name. Give it exactly one, all"
                " black if it shows no lesion."
            )
    return [(image, by_name[_bare(within)][0]) for within, image in images.items()]


def read_mask(image: Path, mask: Path | None) -> Mask:
    """At the mask's own size."""
    assert mask is not None
    return read_mask_image(mask, image_size(image))


def _bare(within: Path) -> str:
    return same_name(within.with_suffix("").as_posix())
