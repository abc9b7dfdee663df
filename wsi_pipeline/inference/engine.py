"""The loop that keeps the executors fed: blocks in, batches through, results out to sinks."""

import mmap
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from ..errors import ModelError
from ..geometry import Box, Pixels
from ..parallel import map_ahead
from ..progress import Advance, Progress
from ..readers import Readers
from .executors import Executor, Outputs, Pending, work_on
from .sources import Plan, Source, read_blocks

Sink = Callable[[list[int], Outputs], None]
"""Takes the numbers of some windows in the plan, and the executor's outputs for them."""

# Working pixels along a block's side. Borders are read twice, which only a GPU notices.
_BLOCK = {"cpu": 2048, "cuda": 4096}


@dataclass
class Batcher:
    """Gathers windows into full batches, keeps a few in flight, and hands results to the sinks."""

    executor: Executor
    sinks: Sequence[Sink]
    advance: Advance
    _waiting: list[tuple[int, Tensor]] = field(default_factory=list)
    _running: deque[tuple[list[int], Pending]] = field(default_factory=deque)

    def add(self, number: int, window: Tensor) -> None:
        self._waiting.append((number, window))
        if len(self._waiting) >= self.executor.batch_size:
            self._submit()
            self._collect(keep=self.executor.depth)

    def finish(self) -> None:
        if self._waiting:
            self._submit()
        self._collect(keep=0)

    def _submit(self) -> None:
        numbers, windows = zip(*self._waiting, strict=True)
        self._waiting.clear()
        self._running.append((list(numbers), self.executor.submit(windows)))

    def _collect(self, keep: int) -> None:
        while len(self._running) > keep:
            numbers, pending = self._running.popleft()
            outputs = pending()
            if not all(np.isfinite(output).all() for output in outputs):
                raise ModelError("The network's output is not finite. Its weights are unusable.")
            for sink in self.sinks:
                sink(numbers, outputs)
            self.advance(len(numbers))


@dataclass(frozen=True)
class Job:
    """One model on one slide."""

    plan: Plan
    executor: Executor
    sinks: Sequence[Sink]


@dataclass(frozen=True)
class Times:
    """In seconds, of the slide's turn on the device."""

    waiting_for_pixels: float
    computing: float


Share = dict[Source, list[tuple[int, list[int]]]]
"""Which job needs which windows of one block, by the source that it reads."""


class Engine:
    """Slides take turns on one device. The next in line has its first blocks read meanwhile."""

    def __init__(self, device: torch.device, readers: Readers, progress: Progress) -> None:
        self._device, self._readers, self._progress = device, readers, progress
        self._turn, self._in_line = threading.Lock(), threading.Semaphore(2)
        if device.type == "cuda":
            self._uploads = torch.cuda.Stream(device)

    def run(self, name: str, jobs: Sequence[Job]) -> Times:
        def read(share: Share) -> list[tuple[Tensor, Box]]:
            requests = [
                (source, np.vstack([jobs[job].plan.windows[numbers] for job, numbers in needs]))
                for source, needs in share.items()
            ]
            boxes = [Box.enclosing(windows) for _, windows in requests]
            shapes = [(box.height, box.width, 3) for box in boxes]
            subject = requests[0][0].path
            blocks = self._readers.read(subject, read_blocks, requests, shapes, self._take)
            return list(zip(blocks, boxes, strict=True))

        work_on(self._device)
        shares, count = _share_blocks(jobs, _BLOCK[self._device.type]), len(self._readers)
        total = sum(len(job.plan.centres) for job in jobs)
        with ExitStack() as stack:
            stack.enter_context(self._in_line)
            arriving = stack.enter_context(closing(map_ahead(read, shares, count, count + 3)))
            queued = time.perf_counter()
            first = list(islice(arriving, 1))
            early = 0 if self._turn.locked() else time.perf_counter() - queued
            stack.enter_context(self._turn)
            advance = stack.enter_context(self._progress(name, total, "patches"))
            batchers = [Batcher(job.executor, job.sinks, advance) for job in jobs]
            start, busy = time.perf_counter(), 0.0
            for share, blocks in zip(shares, chain(first, arriving), strict=True):
                arrived = time.perf_counter()
                for (block, box), needs in zip(blocks, share.values(), strict=True):
                    for job, numbers in needs:
                        _cut(block, box, jobs[job].plan, numbers, batchers[job])
                busy += time.perf_counter() - arrived
            waited = time.perf_counter() - start - busy
            for batcher in batchers:
                batcher.finish()
            return Times(early + waited, time.perf_counter() - start - waited)

    def _take(self, shared: Pixels) -> Tensor:
        """A block, out of its reader's memory. It goes up on a stream of its own."""
        if self._device.type == "cpu":
            # malloc would keep a block for the thread that freed it, and each slide has new ones.
            own = np.ndarray(shared.shape, np.uint8, mmap.mmap(-1, shared.size, mmap.MAP_PRIVATE))
            np.copyto(own, shared)
            return torch.from_numpy(own)
        work_on(self._device)
        with torch.cuda.stream(self._uploads):
            pinned = torch.empty(shared.shape, dtype=torch.uint8, pin_memory=True)
            np.copyto(pinned.numpy(), shared)  # torch would take every core for it
            block = pinned.to(self._device)
        block.record_stream(torch.cuda.default_stream(self._device))
        return block


def _cut(block: Tensor, box: Box, plan: Plan, numbers: list[int], batcher: Batcher) -> None:
    for number, window in zip(numbers, plan.windows[numbers].tolist(), strict=True):
        batcher.add(number, block[Box(*window).inside(box)])


def _share_blocks(jobs: Sequence[Job], side: int) -> list[Share]:
    """Group every job's windows by the square of the slide that their centres lie in."""
    finest = min(job.plan.frame.mpp for job in jobs)
    blocks: dict[tuple[int, int], Share] = defaultdict(lambda: defaultdict(list))
    for index, job in enumerate(jobs):
        members = defaultdict(list)
        places = job.plan.centres * (job.plan.frame.mpp / finest) // side
        for number, (column, row) in enumerate(places.astype(int).tolist()):
            members[row, column].append(number)
        for place, numbers in members.items():
            blocks[place][job.plan.source].append((index, numbers))
    return [blocks[place] for place in sorted(blocks)]
