"""Results go to standard output; progress, messages and errors go to standard error."""

import io
import json
import logging
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from wsi_pipeline.errors import UsageError, WsiError

from .progress import progress as progress

if TYPE_CHECKING:
    from wsi_pipeline import Outcome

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


def finish(outcomes: list["Outcome"], as_json: bool = False) -> None:
    """Print a line for each result, or one JSON object; and exit with 1 if any input failed."""
    counts = Counter(outcome.status for outcome in outcomes)
    if as_json:
        results = [
            own.cells() | {"output": own.output and str(own.output), "skipped": own.skipped}
            for own in outcomes
        ]
        totals = {status: counts[status] for status in ("ok", "no-tissue", "failed")}
        print(json.dumps(totals | {"results": results}))
    else:
        for outcome in outcomes:
            if outcome.status != "failed":
                print(f"{outcome.output}: {', '.join(_facts(outcome))}")
    if len(outcomes) > 1:
        print(", ".join(f"{n:,} {status}" for status, n in counts.items()), file=sys.stderr)
    if counts["failed"]:
        raise typer.Exit(1)


def _facts(outcome: "Outcome") -> Iterator[str]:
    yield "no tissue" if outcome.status == "no-tissue" else f"{outcome.patches:,} patches"
    if outcome.score is not None:
        yield f"highest P({outcome.score_class}) {outcome.score:.3f}"
    if outcome.skipped:
        yield "already done"
