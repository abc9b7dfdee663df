"""Outputs that appear whole or not at all."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import StoreError

_ENDS, _BLOCK, _HASHED_WHOLE = 2**18, 2**16, 2**26  # bytes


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
    """Tells files apart by content, so it survives a copy or a move. Large ones are sampled."""
    if path.is_dir():
        files = sorted(
            file for file in path.rglob("*") if file.is_file() and file.name != ".DS_Store"
        )
        spread = "".join(map(fingerprint, files[:: len(files) // 64 + 1]))
        return hashlib.sha256(spread.encode()).hexdigest()[:12]
    size = path.stat().st_size
    digest, tail = hashlib.sha256(b"%d" % size), max(size - _ENDS, 0)
    step = _BLOCK if size <= _HASHED_WHOLE else size // 64
    inner = [(start, _BLOCK) for start in range(_ENDS, tail, step)]
    with path.open("rb") as file:
        for start, length in ((0, _ENDS), *inner, (tail, _ENDS)):
            file.seek(start)
            digest.update(file.read(length))
    return digest.hexdigest()[:12]


def require_space(path: Path, size: int, remedy: str) -> None:
    """Refuse, before any work is done, to write `size` bytes that will not fit."""
    free = shutil.disk_usage(next(p for p in path.absolute().parents if p.exists())).free
    if size > free:
        raise StoreError(
            f"{path}: needs up to {size / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free."
            f" {remedy}"
        )
