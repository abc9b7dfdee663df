"""Running a network on batches of windows: torch on CUDA, ONNX Runtime on the CPU."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import ModelError, UsageError
from ..geometry import Floats
from ..models.card import Inputs
from ..models.checkpoint import Checkpoint
from ..models.network import Network
from ..models.preprocess import preprocess


class Outputs(NamedTuple):
    """As `Network.score` gives them."""

    probabilities: Floats
    embeddings: Floats


Pending = Callable[[], Outputs]
"""Waits for a batch."""
_Score = Callable[[list[Tensor]], Sequence[Tensor]]

_GPU_BATCH_PIXELS = 256 * 3 * 224**2
_CPU_BATCH_PIXELS = 2**16

log = logging.getLogger(__name__)


class Executor(ABC):
    device: torch.device
    batch_size: int
    depth: int
    """How many batches to keep in flight."""

    def __init__(self, inputs: Inputs, tta: bool) -> None:
        self.inputs, self.tta = inputs, tta

    @abstractmethod
    def submit(self, windows: Sequence[Tensor]) -> Pending:
        """Start on S×S×3 uint8 windows that are on `device`, without waiting for the result."""

    @abstractmethod
    def close(self) -> None: ...

    def _outputs(self, score: _Score, windows: Sequence[Tensor]) -> Sequence[Tensor]:
        views = preprocess(torch.stack(list(windows)), self.inputs)
        if not self.tta:
            return score(views)
        each = [self._turned(score, views, flip, turns) for flip in (0, 1) for turns in range(4)]
        return [torch.stack(outputs).mean(0) for outputs in zip(*each, strict=True)]

    def _turned(self, score: _Score, views: list[Tensor], flip: int, turns: int) -> list[Tensor]:
        mirror = [-1] * flip
        probabilities, embeddings = score([v.flip(mirror).rot90(turns, (2, 3)) for v in views])
        if self.inputs.dense:
            probabilities = probabilities.rot90(-turns, (1, 2)).flip(mirror)
        return [probabilities, embeddings]


class TorchExecutor(Executor):
    """Half precision and channels-last. Nothing here waits for the GPU but a `Pending`."""

    depth = 3

    def __init__(
        self, network: Network, inputs: Inputs, device: torch.device, batch_size: int, tta: bool
    ) -> None:
        from .folding import folded  # timm is slow to import

        super().__init__(inputs, tta)
        self.device, self.batch_size = device, batch_size
        self._half = device.type != "cpu"
        quick = folded(network, torch.float16 if self._half else torch.float32)
        self._exact = network
        self._quick = quick.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def submit(self, windows: Sequence[Tensor]) -> Pending:
        with torch.autocast(self.device.type, torch.float16, enabled=self._half):
            outputs = self._within_memory(self._quick, windows)
        results = [output.to("cpu", non_blocking=True) for output in outputs]
        copied = torch.cuda.current_stream(self.device).record_event() if self._half else None

        def wait() -> Outputs:
            if copied:
                copied.synchronize()
            arrays = [result.numpy() for result in results]
            if not all(np.isfinite(array).all() for array in arrays):  # half precision overflowed
                again = self._within_memory(self._exact.to(self.device), windows)
                arrays = [output.cpu().numpy() for output in again]
            return Outputs(*arrays)

        return wait

    @torch.inference_mode()
    def _within_memory(self, network: Network, windows: Sequence[Tensor]) -> list[Tensor]:
        while True:
            size = self.batch_size
            try:
                starts = range(0, len(windows), size)
                parts = [self._outputs(network.score, windows[s : s + size]) for s in starts]
                return [torch.cat(outputs) for outputs in zip(*parts, strict=True)]
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise ModelError(
                        f"{self.device}: has too little free memory for one patch. Free some, or"
                        " use --device cpu."
                    ) from error
            self.batch_size = max(min(size, len(windows)) // 2, 1)
            log.warning("%s is out of memory; the batch is now %d", self.device, self.batch_size)

    def close(self) -> None:
        del self._quick, self._exact


class OnnxExecutor(Executor):
    """A small batch for each core: it stays in that core's cache, and no core waits for another."""

    device = torch.device("cpu")

    def __init__(
        self, checkpoint: Checkpoint, inputs: Inputs, batch_size: int, tta: bool, workers: int
    ) -> None:
        from .onnx import open_session

        super().__init__(inputs, tta)
        self.batch_size, self.depth = batch_size, 2 * workers
        self._session = open_session(checkpoint)
        self._names = [argument.name for argument in self._session.get_inputs()]
        self._torch_threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(workers, initializer=partial(torch.set_num_threads, 1))

    def submit(self, windows: Sequence[Tensor]) -> Pending:
        def run() -> Outputs:
            return Outputs(*(output.numpy() for output in self._outputs(self._score, windows)))

        return self._pool.submit(run).result

    def _score(self, views: list[Tensor]) -> list[Tensor]:
        feed = {n: view.contiguous().numpy() for n, view in zip(self._names, views, strict=True)}
        return [torch.from_numpy(output) for output in self._session.run(None, feed)]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._torch_threads)


def gpu_count() -> int:
    """torch's own count includes those whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def work_on(device: torch.device) -> None:
    """Each new thread starts on GPU 0, and would otherwise take memory there too."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)


def choose_device(name: str) -> torch.device:
    if name.lower() == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name.lower()):
        raise UsageError(f"--device is auto, cpu, cuda or cuda:N, not {name!r}.")
    device = torch.device(name.lower())
    if device.type == "cuda" and (device.index or 0) >= gpu_count():
        raise UsageError(f"--device {name}: torch sees no such GPU. Check the driver, or use cpu.")
    return device


def device_name(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "cpu"


def make_executor(
    checkpoint: Checkpoint,
    inputs: Inputs,
    device: torch.device,
    batch_size: int | None,
    tta: bool,
    workers: int,
) -> Executor:
    if batch_size is not None and batch_size < 1:
        raise UsageError(f"--batch-size must be at least 1, not {batch_size}.")
    pixels = len(inputs.sizes) * inputs.input_size**2
    if device.type == "cpu":
        default = max(_CPU_BATCH_PIXELS // pixels, 1)
        return OnnxExecutor(checkpoint, inputs, batch_size or default, tta, workers)
    work_on(device)
    default = min(max(_GPU_BATCH_PIXELS // pixels, 1), 1024)
    return TorchExecutor(checkpoint.load(), inputs, device, batch_size or default, tta)
