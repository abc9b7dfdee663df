"""Bars on a terminal, and a plain line now and then in a log."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

from wsi_pipeline.progress import Advance

_SECONDS_BETWEEN_LINES = 10
_bars_lock = threading.Lock()

log = logging.getLogger("wsi_pipeline")

_Show = Callable[[int, str], None]
"""Takes how much is done, and that in words."""


@contextmanager
def progress(description: str, total: int, unit: str) -> Iterator[Advance]:
    """With the rate and the time left. Several may be open at once, on any threads."""
    start, done = time.monotonic(), 0
    with (_bar if sys.stderr.isatty() else _lines)(description, total) as show:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            rate = done / max(time.monotonic() - start, 1e-6)
            left = timedelta(seconds=round((total - done) / rate)) if done else "?"
            pace = f"{rate:,.1f}/s" if rate >= 0.1 else f"{3600 * rate:,.1f}/h"
            show(done, f"{done:,}/{total:,} {unit}, {pace}, {left} left")

        yield advance


@contextmanager
def _lines(description: str, total: int) -> Iterator[_Show]:
    last_line = time.monotonic()

    def show(done: int, status: str) -> None:
        nonlocal last_line
        if done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %s", description, status)

    yield show


@contextmanager
def _bar(description: str, total: int) -> Iterator[_Show]:
    with _bars_lock:
        bars = _bars()
        task = bars.add_task(description, total=total, status="")
        bars.start()
    try:
        yield lambda done, status: bars.update(task, completed=done, status=status)
    finally:
        with _bars_lock:
            if len(bars.tasks) == 1:
                bars.stop()  # the last bar stays on the screen
            bars.remove_task(task)


@cache
def _bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    name, status = (
        TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[status]")
    )
    return Progress(name, BarColumn(), status, console=Console(stderr=True), redirect_stdout=False)
