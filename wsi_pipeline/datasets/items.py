"""Labelled images or slides, from class folders or a CSV."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import tifffile

from ..cohort.inputs import Entry, manifest_entry, settle_mpp
from ..cohort.workspace import Workspace
from ..errors import DataError, UsageError
from ..files import fingerprint
from ..labels import is_background
from ..remote import Remote
from ..tables import Row, read_table, same_name
from .masks import pair_files, pair_folders

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}
_SPLITS = {
    "train": "train",
    "training": "train",
    "valid": "valid",
    "val": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}
BACKGROUND, LESION = "background", "lesion"
"""The classes of images with masks."""
_TIFF = (".tif", ".tiff")
_LARGEST_LOOSE_TIFF = 4096


@dataclass(frozen=True)
class Item:
    """One image or slide."""

    id: str
    path: Path
    label: str = ""
    input_mpp: float | None = None
    patient: str | None = None
    group: str | None = None
    split: str | None = None
    fold: int | None = None
    annotation: Path | None = None
    mask: Path | None = None

    @property
    def entry(self) -> Entry:
        return Entry(self.id, self.path, self.input_mpp, self.mask)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.path)


@dataclass(frozen=True)
class Labelled:
    source: Path
    items: list[Item]
    slides: bool

    @property
    def frames(self) -> bool:
        """Whether these are images with masks."""
        return not self.slides and any(item.annotation for item in self.items)

    def require_suited(self, dense: bool) -> None:
        if not self.slides and self.frames != dense:
            holds, needs = "images/ with masks/", "class folders or a CSV of images"
            holds, needs = (needs, holds) if dense else (holds, needs)
            raise DataError(f"{self.source}: is {holds}, but this model needs {needs}, or slides.")

    @property
    def classes(self) -> tuple[str, ...]:
        """In natural order, but with normal tissue first, so that the last is the positive one."""

        def order(name: str) -> tuple[bool, str]:
            return not is_background(name), re.sub(r"\d+", lambda n: n[0].zfill(9), name.casefold())

        return tuple(sorted({item.label for item in self.items}, key=order))

    def class_numbers(self, classes: Sequence[str]) -> dict[str, int]:
        """Each label's place among a model's classes, by name and never by order."""
        if self.frames:
            return {LESION: 1}
        places = {same_name(name): number for number, name in enumerate(classes)}
        if unknown := [name for name in self.classes if same_name(name) not in places]:
            raise DataError(
                f"{self.source}: has labels ({', '.join(unknown)}) that are not among the model's"
                f" classes ({', '.join(classes)}). Rename them."
            )
        return {name: places[same_name(name)] for name in self.classes}


def read_labelled(source: Path, input_mpp: float | None, workspace: Workspace) -> Labelled:
    """Slides get the resolution and the mask that the workspace remembers for them."""
    if not source.exists():
        raise UsageError(f"{source}: no such folder or file. Give class folders or a CSV.")
    if source.is_dir():
        items, slides = _from_folders(source, input_mpp), False
    else:
        items, slides = _from_table(source)
        if slides:
            entries = workspace.select([item.entry for item in items], input_mpp)
            if len(entries) < len(items):
                raise DataError(f"{source}: lists one slide twice. Delete one of its rows.")
            items = [
                replace(i, input_mpp=e.input_mpp, mask=e.mask)
                for i, e in zip(items, map(settle_mpp, entries), strict=True)
            ]
        else:
            items = [replace(item, input_mpp=item.input_mpp or input_mpp) for item in items]
    if not items:
        raise DataError(f"{source}: holds no labelled images. Put them in a folder for each class.")
    spelling: dict[str, str] = {}
    items = [replace(i, label=spelling.setdefault(same_name(i.label), i.label)) for i in items]
    return Labelled(source, items, slides)


def images_below(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def _from_folders(root: Path, input_mpp: float | None) -> list[Item]:
    splits = [_SPLITS.get(folder.name.lower()) for folder in _subfolders(root)]
    if any(splits) and not all(splits):
        raise DataError(f"{root}: mixes train, valid or test with other folders. Move those away.")
    parents = zip(_subfolders(root), splits, strict=True) if any(splits) else [(root, None)]
    items = [
        Item(
            path.relative_to(root).as_posix(), path, label, input_mpp, split=split, annotation=mask
        )
        for parent, split in parents
        for path, label, mask in _labelled_files(_subfolders(parent))
    ]
    if len({item.annotation is None for item in items}) > 1:
        raise DataError(f"{root}: has masks/ in only some of its splits. Add the others.")
    return items


def _labelled_files(folders: list[Path]) -> list[tuple[Path, str, Path | None]]:
    if pair := pair_folders(folders):
        images, masks = ({f.relative_to(own): f for f in images_below(own)} for own in pair)
        return [(image, LESION, mask) for image, mask in pair_files(images, masks)]
    return [(path, folder.name, None) for folder in folders for path in images_below(folder)]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/") if not path.name.startswith((".", "__")))


def _from_table(table: Path) -> tuple[list[Item], bool]:
    rows = read_table(table, "path")
    if rows and not any("label" in row.cells for row in rows):
        raise DataError(f"{table}: has no column named 'label'. Add one.")
    items = [_item(row) for row in rows]
    slides = any(item.annotation or not is_loose_image(item.path) for item in items)
    slides |= all(item.path.suffix.lower() in _TIFF and not item.path.exists() for item in items)
    if not slides:
        items = [
            replace(i, id=r.text("id") or r.required("path"))
            for i, r in zip(items, rows, strict=True)
        ]
    first_row: dict[Path, Row] = {}
    for item, row in zip(items, rows, strict=True):
        # A slide may be gone when its predictions are evaluated.
        for path in filter(None, [item.annotation if slides else item.path]):
            if not path.is_file():
                raise row.error(f"{path} does not exist. Relative paths start at the table.")
        if (first := first_row.setdefault(item.path.resolve(), row)) is not row:
            raise row.error(f"lists the same file as line {first.line}. Delete one of them.")
    return items, slides


def _item(row: Row) -> Item:
    entry, split, fold = manifest_entry(row), row.text("split"), row.number("fold")
    if isinstance(entry.path, Remote):
        raise row.error(f"{entry.path} is an address. Labelled data must be local: download it.")
    if split and split.lower() not in _SPLITS:
        raise row.error(f"split is {split!r}. Write train, valid or test.")
    if fold is not None and not fold.is_integer():
        raise row.error(f"fold is {fold:g}. Write a whole number.")
    return Item(
        entry.id,
        entry.path,
        row.required("label").rstrip("."),
        entry.input_mpp,
        patient=row.text("patient") or row.text("patient_id"),
        group=row.text("group"),
        split=_SPLITS[split.lower()] if split else None,
        fold=None if fold is None else int(fold),
        annotation=row.path("annotation"),
        mask=entry.mask,
    )


def is_loose_image(path: Path) -> bool:
    if path.suffix.lower() not in _TIFF or not path.exists():
        return path.suffix.lower() in IMAGE_SUFFIXES
    try:
        with tifffile.TiffFile(path) as file:
            side = max(file.pages.first.shape)
            return side <= (
                _LARGEST_LOOSE_TIFF // 4 if file.pages.first.is_tiled else _LARGEST_LOOSE_TIFF
            )
    except tifffile.TiffFileError as error:
        raise DataError(f"{path}: is not a readable TIFF ({error}). Copy it again.") from error
