"""How long-running work reports to whoever called it. The library itself never prints."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[int], None]
Progress = Callable[[str, int, str], AbstractContextManager[Advance]]
"""Called with a task's description, its total and its unit, such as "patches"."""


def silent(description: str, total: int, unit: str) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)
