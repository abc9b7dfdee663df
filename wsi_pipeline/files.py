"""Outputs that appear whole or not at all."""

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


def require_space(path: Path, size: int, remedy: str) -> None:
    """Refuse, before any work is done, to write `size` bytes that will not fit."""
    free = shutil.disk_usage(next(p for p in path.absolute().parents if p.exists())).free
    if size > free:
        raise StoreError(
            f"{path}: needs up to {size / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free."
            f" {remedy}"
        )
