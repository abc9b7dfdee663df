"""Splits that keep each patient, group and file on one side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import DataError, UsageError
from ..geometry import Points
from ..tables import same_name
from .items import Item

_HELD_OUT = 0.15


@dataclass(frozen=True)
class Split:
    train: list[Item]
    valid: list[Item]
    test: list[Item]


def family_numbers(items: Sequence[Item], contents: Sequence[str]) -> Points:
    """Equal for items that a patient, a group or their content joins, also through others."""
    joined = DisjointSet(range(len(items)))
    first: dict[tuple[str, str], int] = {}
    for number, (item, content) in enumerate(zip(items, contents, strict=True)):
        for kind, name in {"patient": item.patient, "group": item.group, "file": content}.items():
            if name:
                joined.merge(number, first.setdefault((kind, same_name(name)), number))
    return np.array([joined[number] for number in range(len(items))])


def families(items: Sequence[Item]) -> list[list[Item]]:
    members = defaultdict(list)
    for item, number in zip(
        items, family_numbers(items, [i.fingerprint for i in items]), strict=True
    ):
        members[number].append(item)
    return list(members.values())


def hold_out(items: list[Item], seed: int) -> Split:
    """The stated splits; else 70/15/15. A missing validation set is taken from the training set."""
    if not _stated(items, "split"):
        train, valid, test = _deal(items, [1 - 2 * _HELD_OUT, _HELD_OUT, _HELD_OUT], seed)
        return Split(train, valid, test)
    train, valid, test = ([i for i in items if i.split == s] for s in ("train", "valid", "test"))
    if not valid:
        train, valid = _deal(train, [1 - _HELD_OUT, _HELD_OUT], seed)
    return Split(train, valid, test)


def cross_validation(items: list[Item], count: int | None, seed: int) -> dict[int, Split]:
    """Each fold is tested once. Items whose stated split is `test` stay out of all folds."""
    if _stated(items, "split"):
        items = [item for item in items if item.split != "test"]
    if _stated(items, "fold"):
        numbers = sorted({item.fold or 0 for item in items})
        folds = {number: [item for item in items if item.fold == number] for number in numbers}
        if count not in (None, len(folds)):
            raise UsageError(f"--folds is {count}, but the table has {len(folds)} folds.")
    elif count is None or count < 2:
        raise UsageError("Give --folds 2 or more, or a column named 'fold'.")
    else:
        folds = dict(enumerate(_deal(items, [1 / count] * count, seed)))
    splits = {}
    for number, test in folds.items():
        if not test:
            raise DataError(f"There are too few patients for {count} folds. Use fewer folds.")
        rest = [item for other, members in folds.items() if other != number for item in members]
        train, valid = _deal(rest, [1 - _HELD_OUT, _HELD_OUT], seed)
        splits[number] = Split(train, valid, test)
    return splits


def _stated(items: list[Item], column: str) -> bool:
    """Whether the data gives this column; it must then be complete, and free of leaks."""
    missing = [item for item in items if getattr(item, column) is None]
    if len(missing) == len(items):
        return False
    if missing:
        raise DataError(f"{missing[0].path}: has no {column}, though others do. Give it one.")
    for first, *others in families(items):
        for other in others:
            if getattr(other, column) != getattr(first, column):
                raise DataError(
                    f"{first.path} and {other.path} share a patient, a group or their content, but"
                    f" not their {column}, which would leak. Put them in the same one."
                )
    return True


def _deal(items: list[Item], shares: list[float], seed: int) -> list[list[Item]]:
    """Whole families, stratified by label. Unlike scikit-learn's splitters, this serves the first
    parts first, so that a class with few patients still reaches training and validation."""
    by_label = defaultdict(list)
    totals = Counter(item.label for item in items)
    for family in families(items):
        by_label[min((item.label for item in family), key=totals.__getitem__)].append(family)
    parts: list[list[Item]] = [[] for _ in shares]
    random = np.random.default_rng(seed)
    for label in sorted(by_label):
        dealt = np.zeros(len(shares))
        for number in random.permutation(len(by_label[label])):
            # The least served part; among equals the largest, and then the emptiest.
            part = min(
                range(len(parts)), key=lambda p: (dealt[p] / shares[p], -shares[p], len(parts[p]))
            )
            parts[part] += by_label[label][number]
            dealt[part] += len(by_label[label][number])
    return parts
