"""Slides at s3:// and https:// addresses, through fsspec.

An address may hold credentials, before its host or in its query. They go to the server and
nowhere else: as text, a `Remote` has "…" in their place, and fsspec's errors are never passed on.
"""

import hashlib
import io
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import unquote

from .errors import SlideError, UsageError

_ADDRESS = re.compile(
    # A secret key may hold slashes, so for S3 a user with a colon reaches up to the "@".
    r"(?P<scheme>s3|https?)://(?:(?P<user>[^/?#]*|(?<=3://)[^/:]*:[^@]*)@)?"
    r"(?P<place>[^?]*)(?P<query>\?.*)?",
    re.I | re.S,
)
_SCHEME = re.compile(r"[a-z][\w+.-]+://", re.I)
_HOST = re.compile(r"([\w.-]+|\[[\w:]+\])(:\d+)?(/|$)")
_HIDDEN = "…"
_BLOCK, _BLOCKS_KEPT = 2**18, 128  # bytes; a block is a dozen tiles


@dataclass(frozen=True, repr=False)
class Remote:
    """Answers what the pipeline asks of a slide's `Path`."""

    address: str
    scratch: Path | None = field(default=None, compare=False)
    """Where a copy is kept, for a format that cannot be read by ranges."""

    def __repr__(self) -> str:
        scheme, user, place, query = self._parts
        return f"{scheme}://{f'{_HIDDEN}@' * bool(user)}{place}{f'?{_HIDDEN}' * bool(query)}"

    @property
    def name(self) -> str:
        return PurePosixPath(unquote(self._parts[2])).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def has_query(self) -> bool:
        return bool(self._parts[3])

    def absolute(self) -> Self:
        return self

    def resolve(self) -> Self:
        """The place alone, which stays the same when a signed address is renewed."""
        scheme, _, place, _ = self._parts
        return type(self)(f"{scheme}://{place}")

    def is_dir(self) -> bool:
        return self._parts[0] == "s3" and self.address.endswith("/")

    def exists(self) -> bool:
        try:
            return bool(self._facts)
        except SlideError:
            return False

    def files(self) -> list[Self]:
        """All that lie below an s3:// folder."""
        user = self._parts[1]
        with self._fetching() as (system, path):
            keys = sorted(system.find(path))
        return [replace(self, address=f"s3://{f'{user}@' * bool(user)}{key}") for key in keys]

    def fingerprint(self) -> str:
        """From the size, the server's own mark of the version, and the first block."""
        marks = [self._facts.get(key) for key in ("size", "ETag", "Last-Modified")]
        with self.open() as file:
            return hashlib.sha256(repr(marks).encode() + file.read(_BLOCK)).hexdigest()[:12]

    def open(self) -> "RemoteFile":
        size = self._facts["size"]
        with self._fetching() as (system, path):
            cache = {"cache_type": "blockcache", "cache_options": {"maxblocks": _BLOCKS_KEPT}}
            return RemoteFile(self, system.open(path, block_size=_BLOCK, size=size, **cache))

    def takes_ranges(self) -> bool:
        size = self._facts["size"]
        with self._fetching() as (system, path), system.open(path, block_size=1) as file:
            try:
                file.seek(size - 1)
                return bool(file.read(1))
            except (TypeError, ValueError):  # no size; or the server sent the whole file
                return False

    def download(self, folder: Path) -> Path:
        copy, part = folder / self.name, folder / "part"
        if not copy.exists():
            folder.mkdir(exist_ok=True)
            with self._fetching() as (system, path):
                stream = system.open(path, block_size=None if self._parts[0] == "s3" else 0)
            with RemoteFile(self, stream) as source, part.open("wb") as target:
                shutil.copyfileobj(source, target, 2**22)
            part.rename(copy)
        return copy

    @property
    def _parts(self) -> tuple[str, str, str, str]:
        found = _ADDRESS.fullmatch(self.address)
        assert found
        scheme, user, place, query = found.groups("")
        return scheme.lower(), user, place, query

    @cached_property
    def _facts(self) -> dict[str, Any]:
        if _HIDDEN in self.address:
            raise SlideError(f"{self}: its credentials were not saved. Give the address again.")
        with self._fetching() as (system, path):
            facts = system.info(path)
        return {key: facts.get(key) for key in ("size", "ETag", "Last-Modified")}

    @contextmanager
    def _fetching(self) -> Iterator[tuple[Any, str]]:
        import fsspec

        scheme, user, place, query = self._parts
        try:
            if scheme == "s3":
                key, _, secret = map(unquote, user.partition(":"))
                yield fsspec.filesystem("s3", key=key or None, secret=secret or None), place + query
            else:
                from aiohttp import ClientTimeout

                # By default a download would be cut off after five minutes.
                patient = {"timeout": ClientTimeout(sock_connect=60, sock_read=300)}
                # Encoded as given, or a signature would no longer fit.
                system = fsspec.filesystem("https", encoded=bool(query), client_kwargs=patient)
                yield system, self.address
            return
        except Exception as error:  # each file system has its own, and they quote the address
            status = getattr(error, "status", None) or getattr(error.__cause__, "status", None)
            cause = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
        raise SlideError(
            f"{self}: cannot be fetched ({cause}). Check the address, your credentials and the"
            " network."
        ) from None


class RemoteFile(io.RawIOBase):
    def __init__(self, remote: Remote, file: Any) -> None:
        self.name, self._remote, self._file = remote.name, remote, file
        self.failure: SlideError | None = None
        """Kept, because tifffile takes a failed read for the end of the pyramid."""

    def read(self, size: int | None = -1) -> bytes:
        try:
            with self._remote._fetching():
                return bytes(self._file.read(size))
        except SlideError as error:
            self.failure = error
            raise

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        content = self.read(len(target))
        target[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))

    def close(self) -> None:
        self._file.close()
        super().close()


Location = Path | Remote


def locate(given: str | Location) -> Location:
    if not isinstance(given, str):
        return given
    if not (scheme := _SCHEME.match(given)):
        return Path(given)
    found = _ADDRESS.fullmatch(given)
    # A password with a bare / ? or # passes for a host's port, and would be shown as one.
    if not (found and _HOST.match(found["place"])):
        raise UsageError(
            f"An address that starts with {scheme[0]} cannot be used. Give an s3:// or https://"
            " one, with any password percent-encoded."
        )
    return Remote(given)
