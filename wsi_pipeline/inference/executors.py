"""Running a network on batches of windows: torch on CUDA, ONNX Runtime on the CPU."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from ..errors import ModelError, UsageError
from ..geometry import Floats
from ..models.card import Inputs
from ..models.checkpoint import Checkpoint
from ..models.preprocess import preprocess

Pending = Callable[[], Floats]
"""Waits for a batch and returns its N×classes probabilities."""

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
    def _logits(self, views: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def close(self) -> None: ...

    def _probabilities(self, windows: Sequence[Tensor]) -> Tensor:
        views = preprocess(torch.stack(list(windows)), self.inputs)
        if not self.tta:
            return self._logits(views).float().softmax(1)
        symmetries = (
            [(view.flip(3) if flip else view).rot90(turns, (2, 3)) for view in views]
            for flip in (False, True)
            for turns in range(4)
        )
        return torch.stack([self._logits(s).float().softmax(1) for s in symmetries]).mean(0)


class TorchExecutor(Executor):
    """Half precision and channels-last. Nothing here waits for the GPU but a `Pending`."""

    depth = 4

    def __init__(
        self,
        network: torch.nn.Module,
        inputs: Inputs,
        device: torch.device,
        batch_size: int,
        tta: bool,
    ) -> None:
        super().__init__(inputs, tta)
        self.device, self.batch_size = device, batch_size
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def submit(self, windows: Sequence[Tensor]) -> Pending:
        on_gpu = self.device.type == "cuda"
        result = self._within_memory(windows, half=on_gpu).to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(self.device).record_event() if on_gpu else None

        def wait() -> Floats:
            if copied:
                copied.synchronize()
            overflowed = not result.isfinite().all()
            return (
                self._within_memory(windows, half=False).cpu() if overflowed else result
            ).numpy()

        return wait

    @torch.inference_mode()
    def _within_memory(self, windows: Sequence[Tensor], half: bool) -> Tensor:
        while True:
            size = self.batch_size
            try:
                with torch.autocast(self.device.type, torch.float16, enabled=half):
                    starts = range(0, len(windows), size)
                    return torch.cat([self._probabilities(windows[s : s + size]) for s in starts])
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise ModelError(
                        f"{self.device}: has too little free memory for one patch. Free some, or"
                        " use --device cpu."
                    ) from error
            self.batch_size = max(min(size, len(windows)) // 2, 1)
            log.warning("%s is out of memory; the batch is now %d", self.device, self.batch_size)

    def _logits(self, views: list[Tensor]) -> Tensor:
        logits: Tensor = self._network(views)
        return logits

    def close(self) -> None:
        del self._network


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
        return self._pool.submit(lambda: self._probabilities(windows).numpy()).result

    def _logits(self, views: Sequence[Tensor]) -> Tensor:
        feed = {n: view.contiguous().numpy() for n, view in zip(self._names, views, strict=True)}
        return torch.from_numpy(self._session.run(None, feed)[0])

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._torch_threads)


def choose_device(name: str) -> torch.device:
    if name.lower() == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name.lower()):
        raise UsageError(f"--device is auto, cpu, cuda or cuda:N, not {name!r}.")
    device = torch.device(name.lower())
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"--device {name}: torch sees no such GPU. Check the driver, or use cpu.")
    return device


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
        return OnnxExecutor(checkpoint, inputs, batch_size or max(2**16 // pixels, 1), tta, workers)
    default = min(max(3 * 224**2 * 128 // pixels, 1), 1024)
    return TorchExecutor(checkpoint.load(), inputs, device, batch_size or default, tta)
