"""How long-running work reports to whoever called it. The library itself never prints."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from threading import Lock

Advance = Callable[[int], None]
Progress = Callable[[str, int, str], AbstractContextManager[Advance]]
"""Called with a task's description, its total and its unit, such as "patches"."""


def silent(description: str, total: int, unit: str) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)


def shared(advance: Advance) -> Progress:
    """For the parts of one task, on any threads: all that they report goes to `advance`."""
    lock = Lock()

    def in_turn(count: int) -> None:
        with lock:
            advance(count)

    return lambda *_: nullcontext(in_turn)
