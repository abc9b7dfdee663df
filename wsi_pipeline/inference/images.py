"""Loose images through an executor."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ..datasets.images import LooseImage
from ..errors import SlideError
from ..geometry import Box, Floats, windows_around
from ..models.card import Inputs
from ..parallel import map_ahead
from ..progress import Progress
from .blending import Blender
from .engine import Batcher
from .executors import Executor, Outputs, work_on


def score_images(
    images: Sequence[LooseImage], executor: Executor, workers: int, progress: Progress
) -> Iterator[tuple[int, Floats | SlideError]]:
    """Each image's number, as it is done, with its probabilities or why it could not be read.

    They are the mean over its windows; or from a segmenter, a map of the whole image.
    """
    inputs = executor.inputs
    counts = [len(image.centres(inputs)) for image in images]
    windows_of: dict[int, list[Floats]] = defaultdict(list)
    done: deque[tuple[int, Floats | SlideError]] = deque()

    def read(image: LooseImage) -> torch.Tensor | SlideError:
        try:
            windows = torch.from_numpy(image.windows(inputs))
        except SlideError as error:
            return error
        work_on(executor.device)
        return windows.pin_memory() if executor.device.type == "cuda" else windows

    def sink(numbers: list[int], outputs: Outputs) -> None:
        for number, probabilities in zip(numbers, outputs.probabilities, strict=True):
            windows_of[number].append(probabilities)
            if len(windows_of[number]) == counts[number]:
                done.append((number, _pool(images[number], windows_of.pop(number), inputs)))

    with progress("Scoring", sum(counts), "windows") as advance:
        batcher = Batcher(executor, [sink], advance)
        for number, windows in enumerate(map_ahead(read, images, workers)):
            if isinstance(windows, SlideError):
                done.append((number, windows))
            else:
                for window in windows.to(executor.device, non_blocking=True):
                    batcher.add(number, window)
            while done:
                yield done.popleft()
        batcher.finish()
    yield from done


def _pool(image: LooseImage, windows: list[Floats], inputs: Inputs) -> Floats:
    if not inputs.dense or len(windows) == 1:
        return np.asarray(np.mean(windows, axis=0))
    whole = Box(0, 0, *image.size)
    blended = np.empty(image.size[::-1], np.float32)

    def paste(box: Box, probabilities: Floats) -> None:
        blended[box.inside(whole)] = probabilities

    blender = Blender(windows_around(image.centres(inputs), inputs.reach), whole, 1, paste)
    for number, probabilities in enumerate(windows):
        blender.add(number, probabilities)
    return blended
