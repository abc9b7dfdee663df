"""Failures that a user can act on. Each message gives the file, the cause and the remedy."""


class WsiError(Exception):
    """The root of every error that this package raises on purpose."""


class UsageError(WsiError):
    """The call itself is wrong, whatever the inputs hold."""


class SlideError(WsiError):
    """A slide or image cannot be read correctly."""


class StoreError(WsiError):
    """A workspace or a patch store is missing, damaged or cannot be written."""


class ModelError(WsiError):
    """A checkpoint or its backbone cannot be loaded or run."""


class DataError(WsiError):
    """A table, an annotation or a set of labels cannot be used."""


def printable(text: str) -> str:
    """With "?" for each byte of a file's name that is not UTF-8."""
    return text.encode(errors="replace").decode()
