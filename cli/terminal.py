"""Results go to standard output; progress, messages and errors go to standard error."""

import io
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

import typer

from wsi_pipeline.errors import UsageError, WsiError
from wsi_pipeline.progress import Advance

if TYPE_CHECKING:
    from wsi_pipeline import Outcome

_SECONDS_BETWEEN_LINES = 10

log = logging.getLogger("wsi_pipeline")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # Looked up each time, because a live progress bar replaces it.
        print(prefix + self.format(record), file=sys.stderr, flush=True)


@contextmanager
def reporting(verbose: bool) -> Iterator[None]:
    """Show the library's messages, and turn its errors into a line and an exit status."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so drafts are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error already does
    handler = _Messages()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("tifffile").disabled = not verbose  # its complaints precede our own message
    try:
        yield
    except (typer.Exit, typer.BadParameter):
        raise
    except Exception as error:
        known = isinstance(error, WsiError | OSError)
        log.error("%s", error if known else f"{error!r} (--verbose shows where)", exc_info=verbose)
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from error
    finally:
        log.removeHandler(handler)


def finish(outcomes: list["Outcome"]) -> None:
    """Print a line for each result, and exit with 1 if any input failed."""
    for outcome in outcomes:
        if outcome.status == "failed":
            continue
        facts = ["no tissue" if outcome.status == "no-tissue" else f"{outcome.patches:,} patches"]
        if outcome.score is not None:
            facts.append(f"highest P({outcome.score_class}) {outcome.score:.3f}")
        print(f"{outcome.output}: {', '.join(facts)}")
    if any(outcome.status == "failed" for outcome in outcomes):
        raise typer.Exit(1)


@contextmanager
def progress(description: str, total: int, unit: str) -> Iterator[Advance]:
    """A bar on a terminal and a plain line now and then in a log, with the rate and time left."""
    start = last_line = time.monotonic()
    done = 0

    def status() -> str:
        rate = done / max(time.monotonic() - start, 1e-6)
        left = timedelta(seconds=round((total - done) / rate)) if done else "?"
        return f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left"

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        texts = (
            TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[status]")
        )
        columns = next(texts), BarColumn(), next(texts)
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total, status=status())

            def move_bar(count: int) -> None:
                nonlocal done
                done += count
                bar.update(task, completed=done, status=status())

            yield move_bar
        return

    def write_line(count: int) -> None:
        nonlocal done, last_line
        done += count
        if done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %s", description, status())

    yield write_line
