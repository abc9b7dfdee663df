"""The loop that keeps the executors fed: blocks in, batches through, results out to sinks."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..errors import ModelError
from ..geometry import Box, Floats
from ..parallel import map_ahead
from ..progress import Advance
from .executors import Executor, Pending
from .readers import Readers
from .sources import Plan, Source, read_blocks

Sink = Callable[[list[int], Floats], None]
"""Takes the numbers of some windows in the plan, and the executor's outputs for them."""

_BLOCK = 3072  # working pixels along a side


@dataclass
class Batcher:
    """Gathers windows into full batches, keeps a few in flight, and hands results to the sink."""

    executor: Executor
    sink: Sink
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
            if not np.isfinite(outputs).all():
                raise ModelError("The network's output is not finite. Its weights are unusable.")
            self.sink(numbers, outputs)
            self.advance(len(numbers))


@dataclass(frozen=True)
class Job:
    """One model on one slide."""

    plan: Plan
    batcher: Batcher

    def take(self, block: Tensor, box: Box, numbers: list[int]) -> None:
        for number, window in zip(numbers, self.plan.windows[numbers].tolist(), strict=True):
            self.batcher.add(number, block[Box(*window).inside(box)])


Share = dict[Source, list[tuple[Job, list[int]]]]
"""Who needs which windows of one block, by the source that they read."""


def run_jobs(jobs: Sequence[Job], readers: Readers) -> float:
    """Run jobs on one slide and one device; return the seconds spent waiting for pixels."""
    device = jobs[0].batcher.executor.device
    upload = _Uploader(device) if device.type == "cuda" else None

    def read(share: Share) -> list[tuple[Tensor, Box]]:
        requests = {
            source: np.vstack([job.plan.windows[numbers] for job, numbers in needs])
            for source, needs in share.items()
        }
        blocks = readers.call(jobs[0].plan.source.path, read_blocks, requests)
        tensors = (torch.from_numpy(block) for block in blocks)
        return [
            (tensor.pin_memory() if upload else tensor, Box.enclosing(windows))
            for tensor, windows in zip(tensors, requests.values(), strict=True)
        ]

    shares, waited = _share_blocks(jobs), 0.0
    with closing(map_ahead(read, shares, readers.count)) as arriving:
        for share in shares:
            start = time.perf_counter()
            blocks = next(arriving)
            waited += time.perf_counter() - start
            for (block, box), needs in zip(blocks, share.values(), strict=True):
                on_device = upload(block) if upload else block
                for job, numbers in needs:
                    job.take(on_device, box, numbers)
    for job in jobs:
        job.batcher.finish()
    return waited


def _share_blocks(jobs: Sequence[Job]) -> list[Share]:
    """Group every job's windows by the square of the slide that their centres lie in."""
    finest = min(job.plan.frame.mpp for job in jobs)
    blocks: dict[tuple[int, int], Share] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        members = defaultdict(list)
        places = job.plan.centres * (job.plan.frame.mpp / finest) // _BLOCK
        for number, (column, row) in enumerate(places.astype(int).tolist()):
            members[row, column].append(number)
        for place, numbers in members.items():
            blocks[place][job.plan.source].append((job, numbers))
    return [blocks[place] for place in sorted(blocks)]


class _Uploader:
    """Copies pinned blocks on a stream of its own, while the GPU computes."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)

    def __call__(self, pinned: Tensor) -> Tensor:
        with torch.cuda.stream(self._stream):
            block = pinned.to(self._device, non_blocking=True)
        compute = torch.cuda.current_stream(self._device)
        compute.wait_stream(self._stream)
        block.record_stream(compute)
        return block
