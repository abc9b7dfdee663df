"""A stage, and one process's share of it: slides are claimed, worked on and noted one by one."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from filelock import Timeout

from ..errors import ModelError, UsageError, WsiError, printable
from ..progress import Advance, Progress
from ..readers import StoppedError
from ..remote import Remote
from .folder import SlideFolder
from .inputs import Entry
from .outcome import Outcome
from .workspace import Workspace

Work = Callable[[Entry, SlideFolder], list[Outcome]]
_SECONDS_BETWEEN_TRIES = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    slides: int
    remote: bool
    """Whether any of them is at an address."""

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        return cls(len(entries), any(isinstance(entry.path, Remote) for entry in entries))


@dataclass(frozen=True)
class Place:
    """What a stage may use in one process."""

    workload: Workload
    progress: Progress
    resources: ExitStack
    gpu: int | None = None
    """Its own among the node's, where each has a worker."""
    sharers: int = 1
    """How many workers share the node's cores."""


class Stage(ABC):
    """What to do to each slide. It holds only settings, so that it can be sent to a worker."""

    noted: ClassVar[bool] = True
    """Whether its outcomes go into slides.csv."""

    @property
    def models(self) -> list[str]:
        """The names under which a failure is noted."""
        return [""]

    @property
    def reported(self) -> bool:
        return False

    def gpus(self) -> int:
        """How many of this node's it could keep busy."""
        return 0

    @abstractmethod
    def open(self, place: Place) -> tuple[Work, int]:
        """Load what all slides share. Return the work, and how many threads may do it at once."""


class Station:
    def __init__(self, stage: Stage, workspace: Workspace, place: Place) -> None:
        self._stage, self._workspace, self._progress = stage, workspace, place.progress
        self._stopping = threading.Event()
        self._work, self.lanes = stage.open(replace(place, progress=self._stoppable))
        self._lanes = threading.Semaphore(self.lanes)
        place.resources.callback(self._stopping.set)

    def attempt(self, entry: Entry, wait: bool) -> list[Outcome] | None:
        """None if another job has the slide, unless told to `wait` for it. A slide fails alone."""
        folder = self._workspace.folder(entry.id)
        if isinstance(entry.path, Remote):
            entry = replace(entry, path=replace(entry.path, scratch=folder.scratch))
        while not self._stopping.is_set():
            try:
                with self._lanes, folder.claimed(_SECONDS_BETWEEN_TRIES if wait else 0):
                    return self._noting(entry, folder)
            except Timeout:
                if not wait:
                    return None
            except (ModelError, UsageError):
                raise  # it would be the same for every slide
            except (WsiError, OSError) as error:  # the folder itself is unusable
                return self._failure(entry, error)
        raise StoppedError

    def _noting(self, entry: Entry, folder: SlideFolder) -> list[Outcome]:
        try:
            outcomes = self._work(entry, folder)
        except (ModelError, UsageError):
            raise
        except Exception as error:
            if self._stopping.is_set():
                raise StoppedError from error
            outcomes = self._failure(entry, error)
        for outcome in outcomes if self._stage.noted else ():
            folder.note(outcome)
        return outcomes

    def _failure(self, entry: Entry, error: Exception) -> list[Outcome]:
        log.debug("%s failed", entry.id, exc_info=error)
        cause = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)
        message = str(error) if isinstance(error, WsiError) else f"{entry.path}: {cause}"
        return failures(self._stage, entry, message)

    @contextmanager
    def _stoppable(self, description: str, total: int, unit: str) -> Iterator[Advance]:
        """Work reports its progress often, so that is where it learns that it is to stop."""
        with self._progress(description, total, unit) as advance:

            def unless_stopping(count: int) -> None:
                if self._stopping.is_set():
                    raise StoppedError
                advance(count)

            yield unless_stopping


def failures(stage: Stage, entry: Entry, message: str) -> list[Outcome]:
    return [Outcome(entry.id, model, "failed", error=printable(message)) for model in stage.models]
