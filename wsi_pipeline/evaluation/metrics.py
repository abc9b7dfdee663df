"""Classification metrics, with bootstrap intervals over groups.

They take weights, so that a resample is a few `bincount` calls; scikit-learn's checks of its
arguments would take most of the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..geometry import Floats, Points

Scores = dict[str, float | None]
"""None where the data cannot give a figure, such as an AUC from one class."""

_RESAMPLES = 1000


@dataclass(frozen=True)
class Scored:
    """True class numbers beside predicted probabilities."""

    labels: Points
    probabilities: Floats

    def pooled(self, owners: Sequence[object]) -> tuple["Scored", Points]:
        """Mean probabilities for each owner and label, and the first member of each."""
        numbers = np.unique(np.array(owners), return_inverse=True)[1]
        keys = numbers * self.probabilities.shape[1] + self.labels
        _, first, members = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.column_stack([np.bincount(members, p) for p in self.probabilities.T])
        return Scored(self.labels[first], totals / np.bincount(members)[:, None]), first

    def confusion(self, weights: Points | None = None) -> np.ndarray:
        """True classes down, predicted ones across."""
        count = self.probabilities.shape[1]
        return np.bincount(self._cells, weights, minlength=count**2).reshape(count, count)

    def per_class(self, weights: Points | None = None) -> list[Scores]:
        """Each class against the rest."""
        counts = self.confusion(weights)
        figures = zip(np.diag(counts), counts.sum(1), counts.sum(0), strict=True)
        return [
            {
                "n": true.item(),
                "accuracy": _ratio(counts.sum() - true - called + 2 * hits, counts.sum()),
                "precision": _ratio(hits, called or true),  # 0 for a class that is never called
                "recall": _ratio(hits, true),
                "f1": _ratio(2 * hits, true + called),
                "auc": self._auc(number, weights),
            }
            for number, (hits, true, called) in enumerate(figures)
        ]

    def summary(self, weights: Points | None = None) -> Scores:
        """Accuracy, and macro averages over the classes for which each figure exists."""
        counts, per_class = self.confusion(weights), self.per_class(weights)
        scores = {"accuracy": _ratio(np.trace(counts), counts.sum())}
        for name in ("precision", "recall", "f1", "auc"):
            values = [value for one in per_class if (value := one[name]) is not None]
            scores[name] = _ratio(sum(values), len(values))
        return scores

    def headline(self, prefix: str) -> dict[str, float]:
        """The summary as it goes into a card."""
        return {f"{prefix}_{k}": round(v, 4) for k, v in self.summary().items() if v is not None}

    def intervals(self, groups: Points) -> dict[str, list[float]]:
        """95% intervals from resampling whole groups: a patient's patches are not independent."""
        names, members = np.unique(groups, return_inverse=True)
        if len(names) < 2:
            return {}
        random, count = np.random.default_rng(0), len(names)
        draws = [
            self.summary(np.bincount(random.integers(count, size=count), minlength=count)[members])
            for _ in range(_RESAMPLES)
        ]
        defined = {
            name: [v for draw in draws if (v := draw[name]) is not None] for name in draws[0]
        }
        return {name: np.percentile(v, (2.5, 97.5)).tolist() for name, v in defined.items() if v}

    def report(self, groups: Points, classes: Sequence[str]) -> dict[str, Any]:
        return {
            "n": len(self.labels),
            **self.summary(),
            "intervals": self.intervals(groups),
            "classes": dict(zip(classes, self.per_class(), strict=True)),
            "confusion": self.confusion().tolist(),
        }

    def _auc(self, number: int, weights: Points | None) -> float | None:
        """The chance that a member outranks a non-member, with ties as a half."""
        ranks = self._ranks[number]
        members = np.bincount(ranks, (self.labels == number) * (1 if weights is None else weights))
        others = np.bincount(ranks, weights) - members
        return _ratio(
            (members * (others.cumsum() - others / 2)).sum(), members.sum() * others.sum()
        )

    @cached_property
    def _ranks(self) -> list[Points]:
        return [np.unique(column, return_inverse=True)[1] for column in self.probabilities.T]

    @cached_property
    def _cells(self) -> Points:
        return np.asarray(self.labels * self.probabilities.shape[1] + self.probabilities.argmax(1))


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
