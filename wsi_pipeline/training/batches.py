"""Batches for the trainer, read ahead on threads. Each follows from the seed and its number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..geometry import Points
from ..models.card import Inputs
from ..models.preprocess import preprocess
from ..parallel import map_ahead
from .recipe import Recipe
from .samples import Sample

Batch = tuple[list[Tensor], Tensor]
"""Views and class numbers."""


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
    workers: int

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
        for windows, labels in map_ahead(self._read, batches, self.workers):
            views = preprocess(windows.to(self.device, non_blocking=True), self.inputs)
            yield views, labels.to(self.device, non_blocking=True)

    def _read(self, batch: tuple[Sequence[Sample], Sequence[int] | None]) -> tuple[Tensor, Tensor]:
        samples, seed = batch
        random = None if seed is None else np.random.default_rng(seed)
        windows = np.stack([sample.window(self.inputs, self.recipe, random) for sample in samples])
        pixels, labels = torch.from_numpy(windows), torch.tensor([s.label for s in samples])
        return (pixels.pin_memory() if self.device.type == "cuda" else pixels), labels
