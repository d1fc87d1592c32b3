"""The small models that are fitted to frozen embeddings. Each tries several values of C in one call."""

import threading
from collections.abc import Sequence
from itertools import combinations
from typing import Protocol

import numpy as np
import scipy.linalg
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

ROWS_AT_ONCE = 16  # of the kernel; they stay in the cache while their columns are picked


class Probe(Protocol):
    def predict(
        self, train: np.ndarray, y: np.ndarray, rows: np.ndarray, penalties: Sequence[float]
    ) -> list[np.ndarray]:
        """For each C, what a model fitted to the rows `train` and their labels `y` says of `rows`."""


class Logistic:
    """Each C starts from the last one's solution. The solver stops long before float32 would show."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = x.astype(np.float32)

    def predict(
        self, train: np.ndarray, y: np.ndarray, rows: np.ndarray, penalties: Sequence[float]
    ) -> list[np.ndarray]:
        known, asked = self.x[train], self.x[rows]
        model = LogisticRegression(max_iter=300, warm_start=True)
        with config_context(assume_finite=True):
            return [model.set_params(C=c).fit(known, y).predict(asked) for c in penalties]


class KernelSVM:
    """libsvm on blocks of one kernel. Copying and checking those would take longer than the fits."""

    def __init__(self, kernel: np.ndarray) -> None:
        self.kernel, self._own = kernel, threading.local()

    def predict(
        self, train: np.ndarray, y: np.ndarray, rows: np.ndarray, penalties: Sequence[float]
    ) -> list[np.ndarray]:
        block = self._block(train)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            models = [SVC(C=c, kernel="precomputed").fit(block, y) for c in penalties]
        support = np.unique(np.concatenate([model.support_ for model in models]))
        similarities = self._block(train[support], rows)
        return [_vote(model, np.searchsorted(support, model.support_), similarities) for model in models]

    def _block(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """It is valid until this thread's next call: fresh memory would cost more than filling it."""
        columns = rows if columns is None else columns
        if not hasattr(self._own, "memory"):
            self._own.memory = np.empty(self.kernel.size)
        block = self._own.memory[: len(rows) * len(columns)].reshape(len(rows), len(columns))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            self.kernel[rows[part]].take(columns, axis=1, out=block[part], mode="wrap")
        return block


def _vote(model: SVC, places: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """`model.predict`, given the kernel of only its support vectors, as the rows `places`."""
    count = len(model.classes_)
    sign = -1 if count == 2 else 1  # scikit-learn turns libsvm's signs round for two classes
    members = np.split(np.arange(len(places)), model.n_support_.cumsum()[:-1])
    # sums[i][j]: what the support vectors of class i say in its contest with its j-th rival
    sums = [model.dual_coef_[:, own] @ similarities[places[own]] for own in members]
    votes = np.zeros((count, similarities.shape[1]), np.int64)
    for (i, j), intercept in zip(combinations(range(count), 2), model.intercept_, strict=True):
        wins = sign * (sums[i][j - 1] + sums[j][i] + intercept) > 0
        votes[i] += wins
        votes[j] += ~wins
    return model.classes_[votes.argmax(0)]


class Ridge:
    """Least squares with an intercept, where all values of C share one Gram matrix."""

    def __init__(self, x: np.ndarray, classifies: bool) -> None:
        self.x, self.classifies = x, classifies

    def predict(
        self, train: np.ndarray, y: np.ndarray, rows: np.ndarray, penalties: Sequence[float]
    ) -> list[np.ndarray]:
        classes = np.unique(y)
        targets = (y[:, None] == classes).astype(np.float64) if self.classifies else y
        known = self.x[train]
        centre, intercept = known.mean(0), targets.mean(0)
        known -= centre
        gram, moments, asked = known.T @ known, known.T @ (targets - intercept), self.x[rows] - centre
        predictions = []
        for c in penalties:
            factor = scipy.linalg.cho_factor(gram + np.eye(len(gram)) / c, check_finite=False)
            values = asked @ scipy.linalg.cho_solve(factor, moments, check_finite=False) + intercept
            predictions.append(classes[values.argmax(1)] if self.classifies else values)
        return predictions
