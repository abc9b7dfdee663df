"""Loose images through an executor."""

from collections.abc import Sequence

import numpy as np
import torch

from ..datasets.images import LooseImage
from ..errors import SlideError
from ..geometry import Floats
from ..parallel import map_ahead
from ..progress import Progress
from .engine import Batcher
from .executors import Executor


def score_images(
    images: Sequence[LooseImage], executor: Executor, workers: int, progress: Progress
) -> list[Floats | SlideError]:
    """Each image's probabilities, as the mean over its windows; or why it could not be read."""
    windows_of: list[list[Floats]] = [[] for _ in images]
    errors: dict[int, SlideError] = {}

    def read(image: LooseImage) -> torch.Tensor | SlideError:
        try:
            windows = torch.from_numpy(image.windows(executor.inputs))
        except SlideError as error:
            return error
        return windows.pin_memory() if executor.device.type == "cuda" else windows

    def sink(numbers: list[int], probabilities: Floats) -> None:
        for number, row in zip(numbers, probabilities, strict=True):
            windows_of[number].append(row)

    total = sum(len(image.centres(executor.inputs)) for image in images)
    with progress("Classifying", total, "windows") as advance:
        batcher = Batcher(executor, sink, advance)
        for number, windows in enumerate(map_ahead(read, images, workers)):
            if isinstance(windows, SlideError):
                errors[number] = windows
                continue
            for window in windows.to(executor.device, non_blocking=True):
                batcher.add(number, window)
        batcher.finish()
    return [errors.get(number) or np.mean(rows, axis=0) for number, rows in enumerate(windows_of)]
