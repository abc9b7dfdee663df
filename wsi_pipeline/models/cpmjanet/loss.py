"""Cross-entropy and IoU, both weighted towards the mask's boundary."""

from torch import Tensor
from torch.nn import functional

_NEIGHBOURHOOD, _EMPHASIS = 31, 5


def boundary_weights(masks: Tensor) -> Tensor:
    """Of N×1×H×W masks: 1 where a pixel's surroundings agree with it, and up to 6 elsewhere."""
    reach = _NEIGHBOURHOOD // 2
    across = functional.avg_pool2d(masks, (1, _NEIGHBOURHOOD), 1, (0, reach))
    around = functional.avg_pool2d(across, (_NEIGHBOURHOOD, 1), 1, (reach, 0))
    return 1 + _EMPHASIS * (around - masks).abs()


def structure_loss(logits: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    def total(values: Tensor) -> Tensor:
        return (weights * values).sum((2, 3))

    entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    probabilities = logits.sigmoid()
    shared = total(probabilities * masks)
    iou = (shared + 1) / (total(probabilities + masks) - shared + 1)
    return (total(entropy) / weights.sum((2, 3)) + 1 - iou).mean()
