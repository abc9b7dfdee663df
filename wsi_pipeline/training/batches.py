"""Batches for the trainer, made ahead by readers. Each follows from the seed and its number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..geometry import Pixels, Points
from ..inference.executors import work_on
from ..models.card import Inputs
from ..models.preprocess import preprocess
from ..parallel import map_ahead
from ..readers import Readers
from .recipe import Recipe
from .samples import Sample, read_batch

Batch = tuple[list[Tensor], Tensor]
"""Views, and class numbers or N×H×W masks."""


def balanced_order(samples: Sequence[Sample], count: int, seed: Sequence[int]) -> Points:
    """`count` sample numbers, equally from each class, with none repeated before it must be."""
    random = np.random.default_rng(seed)
    labels = np.array([sample.label for sample in samples])
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = -(-count // len(classes))
    drawn = np.concatenate([np.resize(random.permutation(members), each) for members in classes])
    return random.permutation(drawn)[:count]


@dataclass(frozen=True)
class Batches:
    inputs: Inputs
    recipe: Recipe
    device: torch.device
    readers: Readers

    def plain(self, samples: Sequence[Sample]) -> Iterator[Batch]:
        size = self.recipe.batch_size
        return self._load([(samples[i : i + size], None) for i in range(0, len(samples), size)])

    def augmented(
        self, batches: Sequence[tuple[Sequence[Sample], Sequence[int]]]
    ) -> Iterator[Batch]:
        """Each batch comes with the seed of its augmentation."""
        return self._load(batches)

    def balanced(self, samples: Sequence[Sample], count: int) -> Iterator[Batch]:
        """A seeded, augmented draw, for statistics and for fitting the head."""
        seed, size = self.recipe.seed, self.recipe.batch_size
        drawn = [samples[number] for number in balanced_order(samples, count, [seed])]
        return self._load([(drawn[i : i + size], [seed, i]) for i in range(0, count, size)])

    def _load(
        self, batches: Sequence[tuple[Sequence[Sample], Sequence[int] | None]]
    ) -> Iterator[Batch]:
        for windows, labels in map_ahead(self._read, batches, len(self.readers)):
            views = preprocess(windows.to(self.device, non_blocking=True), self.inputs)
            if self.inputs.dense:
                yield [views[0][:, :3]], (views[0][:, 3] >= 0.5).float()
            else:
                yield views, labels.to(self.device, non_blocking=True)

    def _read(self, batch: tuple[Sequence[Sample], Sequence[int] | None]) -> tuple[Tensor, Tensor]:
        samples, side = batch[0], self.inputs.reach
        shape = len(samples), side, side, 4 if self.inputs.dense else 3

        def keep(shared: Pixels) -> Tensor:
            work_on(self.device)
            windows = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
            np.copyto(windows.numpy(), shared)
            return windows

        request = *batch, self.inputs, self.recipe
        (windows,) = self.readers.read("A batch", read_batch, request, [shape], keep)
        return windows, torch.tensor([sample.label for sample in samples])
