"""Splits other than the paper's: the user's own, by scaffold, and with few labels."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch

PARTS = ("train", "validation", "test")
TRAIN_SHARE, VALIDATION_SHARE = 0.8, 0.1


class Split(NamedTuple):
    """Row numbers. Without `validation`, the training rows are cross-validated."""

    train: np.ndarray
    validation: np.ndarray | None
    test: np.ndarray

    def among(self, kept: np.ndarray) -> "Split":
        """Only the rows that the mask `kept` marks."""
        train, test = (rows[kept[rows]] for rows in (self.train, self.test))
        validation = None if self.validation is None else self.validation[kept[self.validation]]
        return Split(train, validation if validation is not None and len(validation) else None, test)


def given_splits(parts: Sequence[Any], count: int) -> list[Split]:
    """From (train, validation, test): masks or row numbers. Masks with columns give a split for each."""
    if len(parts) != len(PARTS) or parts[0] is None or parts[-1] is None:
        raise ValueError("a split is (train, validation, test), of which only validation may be None")
    masks = [_mask(part, name, count) for part, name in zip(parts, PARTS, strict=True)]
    if len({mask.shape[1] for mask in masks} - {1}) > 1:
        raise ValueError(f"the masks hold different numbers of splits: {[mask.shape[1] for mask in masks]}")
    masks = list(np.broadcast_arrays(*masks))
    for (name, mask), (other_name, other) in combinations(zip(PARTS, masks, strict=True), 2):
        if (mask & other).any():
            row = (mask & other).nonzero()[0][0]
            raise ValueError(f"row {row} is in both the {name} part and the {other_name} part of the split")
    return [Split(*(np.flatnonzero(mask[:, i]) for mask in masks)) for i in range(masks[0].shape[1])]


def _mask(part: Any, name: str, count: int) -> np.ndarray:
    values = np.zeros(count, bool) if part is None else torch.as_tensor(part).cpu().numpy()
    if values.ndim in (1, 2) and len(values) == count and np.isin(values, (0, 1)).all():
        return values.astype(bool).reshape(count, -1)
    if values.ndim != 1 or values.dtype.kind not in "iu" or ((values < 0) | (values >= count)).any():
        raise ValueError(
            f"the {name} part must be a mask of {count} rows, or row numbers below that; "
            f"got {values.dtype} {list(values.shape)}"
        )
    return np.isin(np.arange(count), values)[:, None]


def scaffold_split(scaffolds: Sequence[str]) -> Split:
    """MoleculeNet's 80/10/10 split: the commonest scaffolds train, so the test is of unseen ones."""
    groups: dict[str, list[int]] = {}
    for row, scaffold in enumerate(scaffolds):
        groups.setdefault(scaffold, []).append(row)
    train: list[int] = []
    validation: list[int] = []
    test: list[int] = []
    for rows in sorted(groups.values(), key=lambda rows: (len(rows), rows[0]), reverse=True):
        if len(train) + len(rows) <= TRAIN_SHARE * len(scaffolds):
            train += rows
        elif len(train) + len(validation) + len(rows) <= (TRAIN_SHARE + VALIDATION_SHARE) * len(scaffolds):
            validation += rows
        else:
            test += rows
    return Split(*(np.sort(np.array(rows, dtype=np.int64)) for rows in (train, validation, test)))


def shuffled_split(classes: np.ndarray, train: float, validation: float, rng: np.random.Generator) -> Split:
    """Random parts of these shares, each with its share of every class. The rest is the test."""
    places = (_ranks(classes, rng) + 0.5) / np.bincount(classes)[classes]
    parts = np.digitize(places, (train, train + validation))
    return Split(*(np.flatnonzero(parts == part) for part in range(len(PARTS))))


def few_labels(split: Split, classes: np.ndarray, few: int, rng: np.random.Generator) -> Split:
    """`few` training rows of each class. If the split has no validation part, the others become that."""
    chosen = _ranks(classes[split.train], rng) < few
    validation = split.train[~chosen] if split.validation is None else split.validation
    return Split(split.train[chosen], validation, split.test)


def _ranks(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's place within its class, in a random order."""
    order = np.lexsort((rng.random(len(classes)), classes))
    ranks = np.empty(len(classes), np.int64)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks
