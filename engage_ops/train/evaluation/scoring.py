"""One label column on one split: C is chosen by validation, and only then are the test labels read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

from .probes import Probe
from .splits import Split

# This many held-out rows are enough to choose C, so a large training part does without its other folds.
ENOUGH_HELD_OUT = 4_000


def usual_penalty(penalties: Sequence[float]) -> float:
    """The C nearest to 10, for where the labels cannot choose one."""
    return min(penalties, key=lambda c: abs(math.log(c / 10)))


@dataclass(frozen=True)
class Scorer:
    probe: Probe
    penalties: Sequence[float]
    task: str
    inner_folds: int
    seed: int

    def can_train(self, y: np.ndarray, split: Split) -> bool:
        """Whether every fit, those of the inner folds too, has two classes or two values."""
        known = y[split.train]
        if self.task == "regression":
            return len(known) >= (2 * self.inner_folds if split.validation is None else 2)
        counts = np.sort(np.bincount(known.astype(np.int64), minlength=2))
        if split.validation is None:
            return bool(counts[-1] >= self.inner_folds and counts[-2] >= 2)
        return bool(counts[-2] > 0)

    def __call__(self, y: np.ndarray, split: Split) -> tuple[float, float]:
        """The test and validation figures; NaN where the labels define none."""
        train, validation, test = split
        if not self.can_train(y, split):
            return math.nan, math.nan
        if validation is None:
            figures = self._cross_validate(y, train)
            best = self._best(figures)
            tested = (
                self.probe.predict(train, y[train], test, [self.penalties[best]])[0] if len(test) else test
            )
        else:
            predictions = self.probe.predict(train, y[train], np.r_[validation, test], self.penalties)
            figures = np.array([self.measure(y[validation], p[: len(validation)]) for p in predictions])
            best = self._best(figures)
            tested = predictions[best][len(validation) :]
        return self.measure(y[test], tested), float(figures[best])

    def measure(self, y: np.ndarray, predicted: np.ndarray) -> float:
        if not len(y):
            return math.nan
        if self.task == "regression":
            return math.sqrt(np.mean((y - predicted) ** 2))
        if self.task == "binary":
            return roc_auc_score(y, predicted) if y.min() < y.max() else math.nan
        return float(np.mean(y == predicted))

    def _cross_validate(self, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        kind = KFold if self.task == "regression" else StratifiedKFold
        folds = kind(self.inner_folds, shuffle=True, random_state=self.seed).split(rows, y[rows])
        folds = islice(folds, math.ceil(ENOUGH_HELD_OUT * self.inner_folds / len(rows)))
        figures = [
            [self.measure(y[held], p) for p in self.probe.predict(train, y[train], held, self.penalties)]
            for train, held in ((rows[train], rows[held]) for train, held in folds)
        ]
        return np.nanmean(figures, axis=0)

    def _best(self, figures: np.ndarray) -> int:
        if np.isnan(figures).all():
            return self.penalties.index(usual_penalty(self.penalties))
        return int(figures.argmin() if self.task == "regression" else figures.argmax())
