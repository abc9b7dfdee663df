"""A network's loss and scores on held-out windows."""

import numpy as np
import torch
from sklearn.metrics import log_loss
from torch import Tensor

from ..evaluation.masks import THRESHOLD, overlap_scores
from ..evaluation.metrics import Scored
from ..geometry import Floats
from ..models.network import Network


def window_results(network: Network, views: list[Tensor], labels: Tensor) -> Floats:
    """A row for each window: its probabilities; or the areas shared, found and true."""
    logits = network(views).double()
    if not network.dense:
        return logits.softmax(1).cpu().numpy()  # type: ignore[no-any-return]
    found, true = logits[:, 0].sigmoid() >= THRESHOLD, labels >= 0.5
    return torch.stack([found & true, found, true], 1).sum((2, 3)).cpu().numpy()


def judge_classes(labels: list[int], probabilities: Floats, prefix: str) -> dict[str, float]:
    loss = float(log_loss(labels, probabilities, labels=range(probabilities.shape[1])))
    return {f"{prefix}_loss": loss} | Scored(np.array(labels), probabilities).headline(prefix)


def judge_masks(areas: Floats, prefix: str, on_slides: bool) -> dict[str, float]:
    """The loss that chooses the best epoch is one minus the Dice.

    Frames are averaged. Slides' windows are pooled: half of them hold no lesion, and alone each of
    those would score 1 or, for one stray pixel, 0.
    """
    if on_slides:
        areas = areas.sum(0, keepdims=True)
    scores = [overlap_scores(*row) for row in areas.tolist()]
    dice, iou = (float(np.mean([own[name] for own in scores])) for name in ("dice", "iou"))
    return {
        f"{prefix}_loss": 1 - dice,
        f"{prefix}_dice": round(dice, 4),
        f"{prefix}_iou": round(iou, 4),
    }
