"""A patch store as a torch dataset."""

from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import Dataset

from .store import PatchStore


class PatchDataset(Dataset[tuple[tuple[Tensor, ...], Tensor]]):
    """Item i is (one 3×S×S uint8 tensor for each size, the centre in level-0 pixels).

    Give a DataLoader with workers `multiprocessing_context="spawn"`: tensorstore, which reads the
    store, cannot be forked.
    """

    def __init__(self, path: str | Path) -> None:
        self.store = PatchStore(path)

    def __len__(self) -> int:
        return len(self.store)

    def __getitem__(self, index: int) -> tuple[tuple[Tensor, ...], Tensor]:
        patches = tuple(torch.from_numpy(patch).permute(2, 0, 1) for patch in self.store[index])
        return patches, torch.tensor(self.store.centres[index])
