"""The one way from pixels to a network's input, in training and in inference, on any device."""

import torch
from torch import Tensor
from torch.nn import functional

from .card import Inputs


def preprocess(windows: Tensor, inputs: Inputs) -> list[Tensor]:
    """Turn N×S×S×3 uint8 windows of the largest size into one view for each of the sizes.

    A view is N×3×H×W in [0, 1], channels-last. Networks standardise it themselves.
    """
    planes = windows.permute(0, 3, 1, 2)
    views = []
    for size in inputs.sizes:
        start = (inputs.reach - size) // 2
        view = planes[..., start : start + size, start : start + size]
        if inputs.mpp and inputs.finest_mpp:
            detail = round(size * inputs.mpp / inputs.finest_mpp)
            if detail < min(size, inputs.input_size):
                view = _resize(view, detail)
        view = _resize(view, inputs.input_size)
        views.append(view.contiguous(memory_format=torch.channels_last).float().div_(255))
    return views


def _resize(view: Tensor, size: int) -> Tensor:
    if view.shape[-1] == size:
        return view
    if view.is_cpu:
        # The CPU's quick kernel takes packed uint8; other devices have none for integers.
        packed = view.contiguous(memory_format=torch.channels_last)
        return functional.interpolate(packed, size, mode="bilinear", antialias=True)
    return functional.interpolate(view.float(), size, mode="bilinear", antialias=True).round_()
