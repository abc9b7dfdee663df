"""From slides, folders and manifests to a list of slides with unique ids."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import SlideError, UsageError, printable
from ..files import Fingerprints, fingerprint
from ..geometry import Frame
from ..remote import Location, Remote, locate
from ..slides import dicom, open_slide
from ..slides.resolution import require_plausible
from ..tables import Row, read_table, same_name

Paths = str | Location | Iterable[str | Location]

_SLIDE_SUFFIX = re.compile(
    r"\.(ome\.(tiff?|btf|zarr)|zarr|svs|tiff?|btf|ndpi|mrxs|scn|bif|czi|dcm|vms|vmu|svslide|png|jpe?g)$",
    re.I,
)
_NOT_SLIDE_FOLDERS = ("slide.json", "*/slide.json", ".wsi-*", "Slidedat.ini")
EXPORTS, EVALUATION = "exports", "evaluation"
_RESERVED_IDS = ("slides.csv", "report.html", EXPORTS, EVALUATION)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One slide to work on."""

    id: str
    path: Location
    input_mpp: float | None = None
    mask: Path | None = None
    """The user's own tissue mask."""
    fallback_mpp: float | None = None
    """One value given for many slides serves only those that lack a believable one."""

    def __post_init__(self) -> None:
        require_plausible(f"{self.path}: its --input-mpp", self.input_mpp)
        if not re.fullmatch(r"[^./\\\0][^/\\\0]*", self.id) or same_name(self.id) in _RESERVED_IDS:
            raise UsageError(
                f"{self.path}: the id {self.id!r} cannot name a folder. Rename the file, or give"
                " another id in a manifest."
            )

    def matches(self, source: Fingerprints, frame: Frame) -> bool:
        """Whether something made earlier is of this slide and mask. What is gone is trusted."""
        same_scale = not self.input_mpp or frame.slide_mpp == (self.input_mpp, self.input_mpp)
        return same_scale and all(
            (not path.exists() or fingerprint(path) == old) if path and old else not (path or old)
            for path, old in zip((self.path, self.mask), source, strict=True)
        )


Slides = str | Location | Iterable[str | Location | Entry]


def slide_id(path: Location) -> str:
    name = path.resolve().name if path.name in ("", "..") else path.name
    return printable(_SLIDE_SUFFIX.sub("", name))


def as_locations(paths: Paths) -> list[Location]:
    return [locate(path) for path in ([paths] if isinstance(paths, str | Location) else paths)]


def find_slides(inputs: Slides) -> list[Entry]:
    entries: list[Entry] = []
    for given in [inputs] if isinstance(inputs, str | Location) else inputs:
        if isinstance(given, Entry):
            entries.append(given)
            continue
        path = locate(given)
        if isinstance(path, Remote):
            remote = path.files() if path.is_dir() else []
            kept = [own for own in remote if _SLIDE_SUFFIX.search(own.name)]
            found = [Entry(slide_id(own), own) for own in (kept if path.is_dir() else [path])]
        elif path.suffix.lower() in TABLE_SUFFIXES:
            found = [manifest_entry(row) for row in read_table(path, "path")]
        else:
            files = _slides_below(path) if path.is_dir() else [path]
            found = [Entry(slide_id(file), file) for file in files]
        if not found:
            raise UsageError(f"{path}: holds no slides. Name slide files, or a folder of them.")
        entries += found
    local = [entry.path for entry in entries if isinstance(entry.path, Path)]
    repeats = set(local) - set(dicom.one_file_a_series(local))
    return unique([entry for entry in entries if entry.path not in repeats])


def manifest_entry(row: Row) -> Entry:
    given = locate(row.required("path"))
    path = given if isinstance(given, Remote) else row.path("path") or given
    return Entry(
        row.text("id") or slide_id(path),
        path,
        row.number("input_mpp"),
        row.path("mask"),
    )


def with_mask(entries: list[Entry], mask: str | Path | None) -> list[Entry]:
    """The mask "auto" gives up the ones that a workspace remembers."""
    if mask is None:
        return entries
    if isinstance(locate(mask), Remote):
        raise UsageError("--mask cannot be an address. Download the mask first.")
    if mask == "auto":
        return [replace(entry, mask=None) for entry in entries]
    if len(entries) > 1:
        raise UsageError("--mask fits one slide. For several, give a manifest a mask column.")
    return [replace(entries[0], mask=Path(mask))]


def state_mpp(entries: list[Entry], input_mpp: float | None) -> list[Entry]:
    require_plausible("--input-mpp", input_mpp)
    if input_mpp is None:
        return entries
    if len(entries) == 1:
        return [replace(entries[0], input_mpp=input_mpp)]
    return [own if own.input_mpp else replace(own, fallback_mpp=input_mpp) for own in entries]


def settle_mpp(entry: Entry) -> Entry:
    """Open the slide to see whether it needs its fallback."""
    fallback, entry = entry.fallback_mpp, replace(entry, fallback_mpp=None)
    if not (fallback and entry.path.exists()):
        return entry
    with open_slide(entry.path) as slide:
        try:
            own = slide.mpp[0]
        except SlideError:
            return replace(entry, input_mpp=fallback)
    if not math.isclose(own, fallback, rel_tol=0.05):
        log.warning(
            "%s: keeps its own %.4g µm/px. To override that, name it alone, or in a manifest with"
            " an input_mpp column",
            entry.path,
            own,
        )
    return entry


def unique(entries: list[Entry]) -> list[Entry]:
    by_id: dict[str, Entry] = {}
    for entry in entries:
        first = by_id.setdefault(same_name(entry.id), entry)
        if _resolved(first) != _resolved(entry):
            raise UsageError(
                f"{first.path} and {entry.path} both have the id {entry.id!r}. Rename one, or give"
                " ids in a manifest."
            )
    return list(by_id.values())


def _resolved(entry: Entry) -> Entry:
    """Addresses that differ in their query may well be different slides."""
    return replace(entry, path=entry.path.resolve()) if isinstance(entry.path, Path) else entry


def _slides_below(folder: Path) -> list[Path]:
    """In all subfolders but hidden ones, workspaces and the data folders of MRXS slides."""
    if folder.suffix.lower() == ".zarr":
        return [folder]
    slides = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            slides += [path] if _SLIDE_SUFFIX.search(path.name) else []
        elif not any(any(path.glob(marker)) for marker in _NOT_SLIDE_FOLDERS):
            slides += _slides_below(path)
    all_dicom = all(
        path.parent == folder and path.suffix.lower() == dicom.SUFFIX for path in slides
    )
    return [folder] if slides and all_dicom and dicom.only_series(folder) else slides
