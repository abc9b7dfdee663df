"""A stage over a cohort: in this process, or on a Dask cluster."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

from ..errors import UsageError
from ..progress import Progress, silent
from .inputs import Entry
from .outcome import Outcome
from .station import Place, Stage, Station, Workload
from .workspace import Workspace

Attempts = Callable[[Sequence[Entry], bool], Iterable[tuple[Entry, list[Outcome] | None]]]
"""`Station.attempt` on each of the slides, with the results as they come."""

_SECONDS_BETWEEN_REFRESHES = 60

log = logging.getLogger(__name__)


def process(
    stage: Stage,
    workspace: Workspace,
    entries: list[Entry],
    progress: Progress,
    shard: str | None = None,
    scheduler: str | None = None,
) -> list[Outcome]:
    """Slides that another job is working on are left until last, and are by then mostly done."""
    workspace.require_own_files()
    if not (entries := _share(entries, shard)):
        log.info("Shard %s has no slides", shard)
        return []
    done: dict[Entry, list[Outcome]] = {}

    def refresh() -> None:
        failed = [own for found in done.values() for own in found if own.status == "failed"]
        if done:
            workspace.refresh(stage.reported, failed if stage.noted else ())

    with ExitStack() as stack:
        stack.callback(refresh)
        workload = Workload.of(entries)
        if scheduler or (len(entries) > 1 and stage.gpus() > 1):
            from .cluster import on_cluster

            attempts = stack.enter_context(on_cluster(stage, workspace, workload, scheduler))
        else:
            attempts = stack.enter_context(_here(stage, workspace, workload, progress))
        overall = progress if len(entries) > 1 else silent
        advance = stack.enter_context(overall("All", len(entries), "slides"))
        refreshed = time.monotonic()
        for wait in (False, True):
            left = [entry for entry in entries if entry not in done]
            if wait and left:
                log.info("Waiting for %d slides that another job has claimed", len(left))
            for entry, outcomes in attempts(left, wait):
                if outcomes is None:
                    continue
                done[entry] = outcomes
                for message in {outcome.error for outcome in outcomes if outcome.error}:
                    log.error("%s", message)
                advance(1)
                if time.monotonic() - refreshed > _SECONDS_BETWEEN_REFRESHES:
                    refresh()
                    refreshed = time.monotonic()
    return [outcome for entry in entries for outcome in done[entry]]


def _share(entries: list[Entry], shard: str | None) -> list[Entry]:
    """Shard N is shard 0, so that jobs may count from either 0 or 1."""
    if shard is None:
        return entries
    found = re.fullmatch(r"\s*(\d+)\s*/\s*([1-9]\d*)\s*", shard)
    if not found or int(found[1]) > int(found[2]):
        raise UsageError(f"--shard is I/N with I up to N, such as 3/8, not {shard!r}.")
    index, count = int(found[1]), int(found[2])
    return sorted(entries, key=lambda entry: entry.id)[index % count :: count]


@contextmanager
def _here(
    stage: Stage, workspace: Workspace, workload: Workload, progress: Progress
) -> Iterator[Attempts]:
    with ExitStack() as threads, ExitStack() as resources:  # closing these ends the threads' work
        station = Station(stage, workspace, Place(workload, progress, resources))
        pool = ThreadPoolExecutor(station.lanes)
        threads.callback(pool.shutdown, cancel_futures=True)

        def attempts(
            entries: Sequence[Entry], wait: bool
        ) -> Iterator[tuple[Entry, list[Outcome] | None]]:
            futures = {pool.submit(station.attempt, entry, wait): entry for entry in entries}
            return ((futures[future], future.result()) for future in as_completed(futures))

        yield attempts
