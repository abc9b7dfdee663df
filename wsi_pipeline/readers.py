"""Processes that read slides, so that a decoder's crash costs one slide and not the job.

Calls go over pipes and pixels through memory that has no name. multiprocessing's pools are no use
here: they need /dev/shm, which Docker keeps small, and they run the caller's main script again.
"""

import logging
import math
import mmap
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from logging.handlers import QueueHandler
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .errors import SlideError
from .progress import Advance, Progress, silent

if TYPE_CHECKING:
    from .geometry import Pixels

Result = TypeVar("Result")
Shapes = Sequence[tuple[int, ...]]

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # the readers and their own threads already fill the cores
    "OPENCV_FOR_THREADS_NUM": "1",
    "MALLOC_ARENA_MAX": "1",  # or what a survey's threads have freed is never used again
}
_CORES_A_READER = 8  # beside a network on the CPU, reading is a small part of the work
_MOST_READERS = 14  # each takes a few hundred MB


def readers_to_feed(device: str, cores: int) -> int:
    return max(cores // _CORES_A_READER if device == "cpu" else min(cores - 1, _MOST_READERS), 1)


class StoppedError(Exception):
    """The job is being stopped, so the work in hand is neither done nor failed."""


class _SharedMemory:
    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._bytes = descriptor, memoryview(b"")

    def arrays(self, shapes: Shapes) -> list["Pixels"]:
        import numpy as np

        ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
        if ends[-1] > len(self._bytes):
            size = max(ends[-1], os.fstat(self.descriptor).st_size)
            os.ftruncate(self.descriptor, size)
            self._bytes = memoryview(mmap.mmap(self.descriptor, size))
        parts = np.split(np.frombuffer(self._bytes, np.uint8), ends)
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


def _nameless_file() -> int:
    if sys.platform == "linux":
        return os.memfd_create("pixels")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Reader:
    def __init__(self, modules: Sequence[str]) -> None:
        self._modules, self.memory = modules, _SharedMemory(_nameless_file())
        self.start()

    def start(self) -> None:
        serve = f"import {__name__} as own; own._Server({self.memory.descriptor}).serve"
        serve += f"({self._modules!r})"
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", serve],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self.memory.descriptor],
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )

    def call(self, request: object, progress: Progress) -> Any:
        """The result, or the exception that the function raised."""
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        with ExitStack() as task:
            while True:
                match pickle.load(self.process.stdout):
                    case "log", record:
                        logging.getLogger(record.name).handle(record)
                    case "task", description:
                        task.close()
                        advance = task.enter_context(progress(*description))
                    case "advance", count:
                        advance(count)
                    case _, result:
                        return result

    def stop(self) -> int:
        with suppress(OSError), self.process:
            self.process.kill()
        return int(self.process.wait())


class Readers:
    """Any thread may call; each call takes the reader that was idle most recently."""

    def __init__(self, count: int, *modules: str) -> None:
        """They import `modules` at once, while the caller has other things to do."""
        self._modules = modules
        self._all: list[_Reader] = []
        self._idle: queue.LifoQueue[_Reader] = queue.LifoQueue()
        self._closed = False
        self.grow(count)

    def __len__(self) -> int:
        return len(self._all)

    def grow(self, count: int) -> None:
        while len(self._all) < count:
            self._all.append(_Reader(self._modules))
            self._idle.put(self._all[-1])

    def call(
        self,
        subject: object,
        function: Callable[..., Result],
        *arguments: object,
        progress: Progress | None = None,
    ) -> Result:
        """Run an importable function in a reader. `subject` is blamed if the reader dies.

        Given `progress`, the function gets one as its last argument.
        """
        with self._borrowed() as reader:
            request = function, arguments, "progress" if progress else None
            result: Result = self._ask(reader, subject, request, progress or silent)
        return result

    def read(
        self,
        subject: object,
        function: Callable[[Any, list["Pixels"]], None],
        argument: object,
        shapes: Shapes,
        keep: Callable[["Pixels"], Result],
    ) -> list[Result]:
        """Have `function` fill arrays of these shapes. `keep` must copy what it keeps of each."""
        with self._borrowed() as reader:
            arrays = reader.memory.arrays(shapes)
            self._ask(reader, subject, (function, (argument,), shapes), silent)
            return [keep(array) for array in arrays]

    @contextmanager
    def _borrowed(self) -> Iterator[_Reader]:
        reader = self._idle.get()
        try:
            if self._closed:
                raise StoppedError
            if reader.process.poll() is not None:
                reader.stop()
                reader.start()
            yield reader
        finally:
            self._idle.put(reader)

    def _ask(self, reader: _Reader, subject: object, request: object, progress: Progress) -> Any:
        try:
            result = reader.call(request, progress)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise SlideError(
                f"{subject}: its reader crashed (exit status {reader.stop()}). The file may be"
                " damaged, or memory short."
            ) from error
        except BaseException:
            reader.stop()  # it is in the middle of a reply
            raise
        if isinstance(result, Exception):
            raise result
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        for reader in self._all:
            reader.process.kill()
        for reader in [self._idle.get() for _ in self._all]:
            reader.stop()
            os.close(reader.memory.descriptor)
        for reader in self._all:
            self._idle.put(reader)  # so that whoever still waits for one learns of the end


class _Server:
    """The reader's own side."""

    def __init__(self, descriptor: int) -> None:
        self._memory, self._lock = _SharedMemory(descriptor), threading.Lock()
        self._replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no reply
        logging.getLogger(__package__).addHandler(QueueHandler(self))  # type: ignore[arg-type]
        logging.getLogger(__package__).setLevel(logging.WARNING)
        logging.getLogger("tifffile").disabled = True  # its complaints precede our own message

    def serve(self, modules: Sequence[str]) -> None:
        for module in modules:
            import_module(module)
        requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[requests], daemon=True).start()
        while True:
            function, arguments, extra = requests.get()
            try:
                if extra:
                    last = self._progress if extra == "progress" else self._memory.arrays(extra)
                    arguments = (*arguments, last)
                result = function(*arguments)
            except Exception as error:
                error.add_note(traceback.format_exc())
                result = error
            self._send("result", result)

    def put_nowait(self, record: logging.LogRecord) -> None:
        self._send("log", record)

    @staticmethod
    def _listen(requests: "queue.SimpleQueue[Any]") -> None:
        """Ends the process with its parent, whose claim on a folder the next job may now take."""
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        except (EOFError, pickle.UnpicklingError):
            pass
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    @contextmanager
    def _progress(self, *description: object) -> Iterator[Advance]:
        self._send("task", description)
        yield lambda count: self._send("advance", count)

    def _send(self, kind: str, content: object) -> None:
        with self._lock:
            self._replies.write(pickle.dumps((kind, content)))
            self._replies.flush()
