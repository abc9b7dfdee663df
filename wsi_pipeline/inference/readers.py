"""Processes that read pixels, so that a decoder's crash costs one slide and not the loaded model.

They talk over pipes. multiprocessing's pools are no use here: they keep their locks in /dev/shm,
and they run the caller's main script again.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

from ..errors import SlideError

Result = TypeVar("Result")


class _Reader:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )

    def call(self, subject: object, function: Callable[..., Result], *arguments: object) -> Result:
        try:
            pickle.dump((function, arguments), self._process.stdin, protocol=5)
            self._process.stdin.flush()
            result: Result | Exception = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            status = self.stop()
            self._start()
            raise SlideError(
                f"{subject}: its reader crashed (exit status {status}). The file may be damaged,"
                " or memory short."
            ) from error
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> int:
        with suppress(OSError), self._process:
            self._process.kill()
        return int(self._process.wait())


class Readers:
    """Any thread may call; each call takes the reader that was idle most recently."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._all = [_Reader() for _ in range(count)]
        self._idle: queue.LifoQueue[_Reader] = queue.LifoQueue()
        for reader in self._all:
            self._idle.put(reader)

    def call(self, subject: object, function: Callable[..., Result], *arguments: object) -> Result:
        """Run an importable function in a reader. `subject` is blamed if the reader dies."""
        reader = self._idle.get()
        try:
            return reader.call(subject, function, *arguments)
        finally:
            self._idle.put(reader)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for reader in self._all:
            reader.stop()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no reply
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = function(*arguments)
            except Exception as error:
                error.add_note(traceback.format_exc())
                reply = error
            pickle.dump(reply, replies, protocol=5)
            replies.flush()


if __name__ == "__main__":
    _serve()
