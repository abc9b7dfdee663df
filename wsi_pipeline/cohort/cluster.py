"""A stage on dask.distributed: a task for each slide, and one station on each worker."""

import logging
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import distributed
from filelock import Timeout

from ..errors import UsageError, WsiError
from ..progress import silent
from .inputs import Entry
from .outcome import Outcome
from .station import Place, Stage, Station, Workload, failures
from .workspace import Workspace

if TYPE_CHECKING:
    from .runner import Attempts

THREADS = 4
"""For each worker: while one slide computes, others are prepared or written."""

log = logging.getLogger(__name__)


def local_cluster(workers: int) -> Any:
    """On loopback, and under keys of its own: a scheduler runs any code that it is sent."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=THREADS,
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address="127.0.0.1:0",
        memory_limit=0,  # or it would kill a worker for the GPU's pinned buffers
        silence_logs=logging.ERROR,
    )


class _Stationed(distributed.WorkerPlugin):
    """Keeps the models loaded between tasks. A worker that joins later gets it too."""

    def __init__(self, stage: Stage, workspace: Workspace, workload: Workload, gpus: int) -> None:
        self._stage, self._workspace, self._workload, self._gpus = stage, workspace, workload, gpus

    def setup(self, worker: Any) -> None:
        gpu = int(worker.name) if self._gpus else None
        self._place = Place(self._workload, silent, ExitStack(), gpu, self._gpus or 1)
        self._lock = threading.Lock()
        self._station: Station | None = None

    def teardown(self, worker: Any) -> None:
        with self._lock:
            self._place.resources.close()

    def station(self) -> Station:
        with self._lock:
            self._station = self._station or Station(self._stage, self._workspace, self._place)
            return self._station


def _attempt(plugin: str, entry: Entry, wait: bool) -> list[Outcome] | None:
    stationed: Any = distributed.get_worker().plugins[plugin]
    station: Station = stationed.station()
    return station.attempt(entry, wait)


@contextmanager
def on_cluster(
    stage: Stage, workspace: Workspace, workload: Workload, scheduler: str | None
) -> Iterator["Attempts"]:
    """On an existing cluster, or else on one that has a worker for each of this node's GPUs."""
    gpus, name = 0 if scheduler else min(stage.gpus(), workload.slides), f"wsi-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(local_cluster(gpus))
        try:
            client: Any = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UsageError(
                f"--scheduler: cannot reach it ({error}). Check the address."
            ) from error
        if not client.nthreads():
            log.info("The scheduler has no workers yet; waiting for some")
        everywhere = Workspace(workspace.path.absolute())
        client.register_plugin(_Stationed(stage, everywhere, workload, gpus), name)
        stack.callback(client.unregister_worker_plugin, name)
        client.forward_logging(__name__.partition(".")[0], logging.WARNING)
        stack.callback(client.unforward_logging, __name__.partition(".")[0])

        def submit(entry: Entry, wait: bool) -> Any:
            mask = entry.mask and entry.mask.absolute()
            task = partial(
                _attempt, name, replace(entry, path=entry.path.absolute(), mask=mask), wait
            )
            return client.submit(task, key=f"slide-{uuid.uuid4().hex}")

        def attempts(
            entries: Sequence[Entry], wait: bool
        ) -> Iterator[tuple[Entry, list[Outcome] | None]]:
            futures = {submit(entry, wait): entry for entry in entries}
            stack.callback(client.cancel, list(futures))
            for future in distributed.as_completed(futures, loop=client.loop):
                entry = futures[future]
                try:
                    yield entry, future.result()
                except distributed.KilledWorker:  # Dask has retried it on others
                    yield entry, _lost(stage, workspace, entry)

        yield attempts


def _lost(stage: Stage, workspace: Workspace, entry: Entry) -> list[Outcome]:
    message = f"{entry.path}: every worker that took it died. Their memory may be short."
    outcomes, folder = failures(stage, entry, message), workspace.folder(entry.id)
    with suppress(Timeout, WsiError), folder.claimed(0):
        for outcome in outcomes:
            folder.note(outcome)
    return outcomes
