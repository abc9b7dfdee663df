"""A probability map against a mask, by the measures of the polyp benchmarks."""

from typing import Any

import numpy as np

from ..geometry import Floats, Mask, Points

THRESHOLD = 0.5
_BETA_SQUARED = 0.5  # the paper's
_RESAMPLES = 1000


def overlap_scores(shared: float, found: float, true: float) -> dict[str, float]:
    """From three areas. Finding nothing where there is nothing is a perfect score."""
    if not found + true:
        return dict.fromkeys(("dice", "iou", "f_measure"), 1.0)
    return {
        "dice": 2 * shared / (found + true),
        "iou": shared / (found + true - shared),
        "f_measure": (1 + _BETA_SQUARED) * shared / (_BETA_SQUARED * true + found),
    }


def mask_scores(probabilities: Floats, truth: Mask) -> dict[str, float]:
    found = probabilities >= THRESHOLD
    return overlap_scores(*(int(area.sum()) for area in (found & truth, found, truth))) | {
        "mae": float(np.abs(probabilities - truth).mean()),
        "s_measure": s_measure(probabilities.astype(np.float64), truth),
    }


def s_measure(probabilities: Floats, truth: Mask) -> float:
    """Structural similarity of objects and of regions (Fan et al. 2017)."""
    share = truth.mean()
    if share in (0, 1):
        return float(1 - np.abs(probabilities - truth).mean())
    objects = share * _object(probabilities[truth])
    objects += (1 - share) * _object(1 - probabilities[~truth])
    y, x = np.argwhere(truth).mean(0).round().astype(int) + 1
    blocks = [(r, c) for r in (np.s_[:y], np.s_[y:]) for c in (np.s_[:x], np.s_[x:])]
    regions = sum(
        truth[block].size * _region(probabilities[block], truth[block])
        for block in blocks
        if truth[block].size
    )
    return max(float(objects + regions / truth.size) / 2, 0.0)


def _object(values: Floats) -> float:
    deviation = values.std(ddof=1) if len(values) > 1 else 0
    return float(2 * values.mean() / (values.mean() ** 2 + 1 + deviation))


def _region(probabilities: Floats, truth: Mask) -> float:
    mean, true_mean = probabilities.mean(), truth.mean()
    agreement = 4 * mean * true_mean * ((probabilities - mean) * (truth - true_mean)).mean()
    spread = (mean**2 + true_mean**2) * (probabilities.var() + truth.var())
    return float(agreement / spread) if spread else 1.0


def mean_report(scores: list[dict[str, float]], groups: Points) -> dict[str, Any]:
    """Means over frames or slides, with 95% intervals from resampling whole groups."""
    table = np.array([list(own.values()) for own in scores])
    names, members = np.unique(groups, return_inverse=True)
    random, count = np.random.default_rng(0), len(names)
    draws = [
        np.average(table, 0, np.bincount(random.integers(count, size=count), None, count)[members])
        for _ in range(_RESAMPLES)
    ]
    bounds = np.percentile(draws, (2.5, 97.5), axis=0).T.tolist()
    return {
        "n": len(scores),
        **dict(zip(scores[0], table.mean(0).tolist(), strict=True)),
        "intervals": dict(zip(scores[0], bounds, strict=True)) if count > 1 else {},
    }
