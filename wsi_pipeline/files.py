"""Outputs that appear whole or not at all, and inputs that are told apart by their content."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from .errors import StoreError, WsiError
from .remote import Location, Remote

_ENDS, _BLOCK, _HASHED_WHOLE = 2**18, 2**16, 2**26  # bytes
DRAFT = ".wsi-draft"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft path, for a file or a folder, that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _draft_folder(path) as folder:
        draft = Path(folder, path.name)
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(Path(folder, f"{path.name}.old"))
        draft.replace(path)


def remove(path: Path) -> None:
    """Delete a file or a folder, if there is one. No half of a folder is ever left in its place."""
    if path.is_dir():
        with _draft_folder(path) as folder:
            path.rename(Path(folder, path.name))
    path.unlink(missing_ok=True)


def sweep_drafts(folder: Path, below: str = "") -> None:
    """Delete what killed jobs left. Only for whoever holds the folder's lock."""
    for draft in folder.glob(f"{below}{DRAFT}-*"):
        shutil.rmtree(draft, ignore_errors=True)


def _draft_folder(beside: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"{DRAFT}-", dir=beside.parent)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


class Fingerprints(NamedTuple):
    slide: str
    mask: str | None
    """Of the user's own tissue mask."""

    @classmethod
    def of(cls, slide: Location, mask: Path | None) -> Self:
        return cls(fingerprint(slide), fingerprint(mask) if mask else None)


def fingerprint(path: Location) -> str:
    """Tells files apart by content, so it survives a copy or a move. Large ones are sampled."""
    if isinstance(path, Remote):
        return path.fingerprint()
    if path.is_dir():
        files = sorted(
            file for file in path.rglob("*") if file.is_file() and file.name != ".DS_Store"
        )
        spread = "".join(map(fingerprint, files[:: len(files) // 64 + 1]))
        return hashlib.sha256(spread.encode()).hexdigest()[:12]
    facts = path.stat()
    return _hash_file(path.absolute(), facts.st_size, (facts.st_ino, facts.st_ctime_ns))


@lru_cache(256)
def _hash_file(path: Path, size: int, version: object) -> str:
    digest, tail = hashlib.sha256(b"%d" % size), max(size - _ENDS, 0)
    step = _BLOCK if size <= _HASHED_WHOLE else size // 64
    inner = [(start, _BLOCK) for start in range(_ENDS, tail, step)]
    with path.open("rb") as file:
        for start, length in ((0, _ENDS), *inner, (tail, _ENDS)):
            file.seek(start)
            digest.update(file.read(length))
    return digest.hexdigest()[:12]


def require_known_format(path: Path, fields: Any, known: int, error: type[WsiError]) -> None:
    if fields["format_version"] > known:
        raise error(f"{path}: was written by a newer wsi-pipeline. Upgrade this one.")


def require_space(path: Path, size: int, remedy: str) -> None:
    """Refuse, before any work is done, to write `size` bytes that will not fit."""
    free = shutil.disk_usage(next(p for p in path.absolute().parents if p.exists())).free
    if size > free:
        # The message names the output, not its draft.
        path = Path(*(part for part in path.parts if not part.startswith(DRAFT)))
        raise StoreError(
            f"{path}: needs up to {size / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free."
            f" {remedy}"
        )
