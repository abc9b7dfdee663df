"""Outputs that appear whole or not at all."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import StoreError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft path, for a file or a folder, that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.draft-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(Path(folder, f"{path.name}.old"))
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def fingerprint(path: Path) -> str:
    """Tells files apart from their size and both ends, and survives a copy or a move."""
    if path.is_dir():
        files = sorted(
            file for file in path.rglob("*") if file.is_file() and file.name != ".DS_Store"
        )
        spread = "".join(map(fingerprint, files[:: len(files) // 64 + 1]))
        return hashlib.sha256(spread.encode()).hexdigest()[:12]
    ends, size = 2**18, path.stat().st_size
    with path.open("rb") as file:
        head = file.read(ends)
        file.seek(max(size - ends, 0))
        return hashlib.sha256(b"%d%b%b" % (size, head, file.read())).hexdigest()[:12]


def require_space(path: Path, size: int, remedy: str) -> None:
    """Refuse, before any work is done, to write `size` bytes that will not fit."""
    free = shutil.disk_usage(next(p for p in path.absolute().parents if p.exists())).free
    if size > free:
        raise StoreError(
            f"{path}: needs up to {size / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free."
            f" {remedy}"
        )
