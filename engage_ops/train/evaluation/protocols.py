"""How well embeddings predict labels: under the protocols of the paper, or on the user's terms."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import ShuffleSplit, StratifiedKFold
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits
from torch import Tensor

from ..config.spelling import match_name
from .accuracy import METRICS, Accuracy
from .labels import UnusableLabels, read_labels
from .probes import KernelSVM, Logistic, Probe, Ridge
from .scoring import Scorer, usual_penalty
from .splits import TRAIN_SHARE, VALIDATION_SHARE, Split, few_labels, given_splits, shuffled_split

RANDOM_SPLITS, NODE_TRAIN_SHARE, GRAPH_FOLDS = 3, 0.1, 10
INNER_FOLDS = {"node": 5, "graph": 3}
FEW_LABEL_DRAWS = 10
# The values of C that are tried. "ridge" serves ROC-AUC and regression at either level.
PENALTIES = {
    "node": (1, 4, 16, 64, 256, 1024),
    "graph": (0.1, 1, 10, 100, 1000),
    "ridge": (0.01, 0.1, 1, 10, 100, 1000),
}
# Up to this many graphs the SVM is exact; its kernel takes 800 MB. Beyond, it would take hours, and a
# least-squares SVM on a low-rank kernel keeps the time linear.
LARGEST_KERNEL, LOW_RANK, RIDGE_RANK = 10_000, 512, 1024


def evaluate(
    embeddings: Tensor,
    labels: Any,
    level: str,
    seed: int = 0,
    *,
    split: Sequence[Any] | None = None,
    task: str | None = None,
    few: int | None = None,
    test: bool = True,
) -> Accuracy:
    """How well a small model on frozen embeddings predicts `labels`. docs/evaluation.md has the protocols.

    Args:
        labels: numbers or text, in one column or several. NaN, None and classes below 0 are gaps.
        level: "node" fits a linear model, and "graph" one with an RBF kernel.
        split: (train, validation, test), as masks or row numbers; validation may be None. By default, random
            10/90 splits for nodes, and ten folds for classes of graphs.
        task: "classes" (accuracy), "binary" (ROC-AUC) or "regression" (RMSE); by default, by the labels.
        few: train on only this many labels of each class, or for regression in all.
        test: False validates only, and leaves `test` NaN.
    """
    level = match_name("level", level, ("node", "graph"))
    if few is not None and (not isinstance(few, Integral) or few < 1):
        raise ValueError(f"few must be a whole number from 1, got {few!r}")
    if isinstance(split, str) and split != "random":
        raise ValueError(f"split must be (train, validation, test); trainer.evaluate knows '{split}' by name")
    count = len(embeddings)
    y, task = read_labels(labels, count, task)
    given = None if split is None or isinstance(split, str) else given_splits(split, count)
    labelled = ~np.isnan(y).all(1)
    # Under a given split, not even which test rows have a label may reach the model.
    rows = np.flatnonzero(labelled) if given is None else np.unique(np.concatenate([np.r_[s] for s in given]))
    x, y = torch.as_tensor(embeddings).detach().cpu()[rows].double().numpy(), y[rows]
    if not len(rows):
        raise UnusableLabels("no row has a label" if given is None else "the split has no rows")
    if not np.isfinite(x).all():
        raise ValueError(f"the embedding of row {rows[~np.isfinite(x).all(1)][0]} holds NaN or infinity")
    given = given and [Split(*(np.searchsorted(rows, part) for part in parts)) for parts in given]  # type: ignore[arg-type]

    jobs = [
        (column, part if test else part._replace(test=part.test[:0]))
        for column in y.T
        for part in _column_splits(column, given, level, task, few, seed)
    ]
    probe, penalties = _probe(x, level, task, seed)
    if few:  # choosing C would take more labels than there are
        penalties = [usual_penalty(penalties)]
    figures = _run(Scorer(probe, penalties, task, INNER_FOLDS[level], seed), jobs)
    if np.isnan(figures[0 if test else 1]):
        raise UnusableLabels(
            f"{labelled[rows].sum()} labels are too few for this split: training needs two classes or values "
            "with several labels each, testing needs a label, and ROC-AUC needs both classes there"
        )
    result = Accuracy(*(figures if task == "regression" else 100 * figures).tolist())
    result.metric, result.split = METRICS[task], "random" if given is None else "given"
    result.used = int(labelled[rows].sum())
    result.left_out = count - result.used
    return result


def splits(y: np.ndarray, level: str, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The paper's pairs of training and test rows."""
    if level == "node":
        enough = len(y) * NODE_TRAIN_SHARE >= 1
        splitter = ShuffleSplit(RANDOM_SPLITS, train_size=NODE_TRAIN_SHARE, random_state=seed)
    else:
        enough = np.bincount(y, minlength=1).max() >= GRAPH_FOLDS
        splitter = StratifiedKFold(GRAPH_FOLDS, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        _ignore_small_classes()
        return list(splitter.split(y, y)) if enough else []


def _column_splits(
    y: np.ndarray, given: list[Split] | None, level: str, task: str, few: int | None, seed: int
) -> list[Split]:
    known, rng = ~np.isnan(y), np.random.default_rng(seed)
    classes = np.zeros(len(y), np.int64) if task == "regression" else np.nan_to_num(y).astype(np.int64)
    rows = np.flatnonzero(known)
    if given is not None:
        found = given
    elif few or (level == "graph" and task != "classes"):
        count, shares = (
            (FEW_LABEL_DRAWS, (0.5, 0.0)) if few else (RANDOM_SPLITS, (TRAIN_SHARE, VALIDATION_SHARE))
        )
        drawn = [shuffled_split(classes[rows], *shares, rng) for _ in range(count)]
        found = [Split(*(rows[part] for part in parts)) for parts in drawn]
    else:
        found = [Split(rows[train], None, rows[test]) for train, test in splits(classes[rows], level, seed)]
    found = [part.among(known) for part in found]
    if few:
        draws = max(FEW_LABEL_DRAWS, len(found))
        return [few_labels(found[i % len(found)], classes, few, rng) for i in range(draws)]
    return found


def _probe(x: np.ndarray, level: str, task: str, seed: int) -> tuple[Probe, Sequence[float]]:
    if task != "classes":
        x -= x.mean(0)
        x /= np.linalg.norm(x) / np.sqrt(len(x)) or 1  # rows of length 1 on average
        return Ridge(x if level == "node" else _low_rank(x, 0.25, RIDGE_RANK, seed), False), PENALTIES[
            "ridge"
        ]
    if level == "node":
        x = normalize(x, copy=False)
        x -= x.mean(0)  # the intercept absorbs this, and the solver needs fewer steps
        return Logistic(x), PENALTIES[level]
    gamma = 1 / (x.shape[1] * x.var() or 1)
    if len(x) <= LARGEST_KERNEL:
        return KernelSVM(rbf_kernel(x, gamma=gamma)), PENALTIES[level]
    return Ridge(_low_rank(x, gamma, LOW_RANK, seed), True), PENALTIES[level]


def _low_rank(x: np.ndarray, gamma: float, rank: int, seed: int) -> np.ndarray:
    return Nystroem(gamma=gamma, n_components=min(rank, len(x)), random_state=seed).fit_transform(x)


def _run(scorer: Scorer, jobs: list[tuple[np.ndarray, Split]]) -> np.ndarray:
    """The mean test and validation figures, over the jobs that define them."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Mean of empty slice")
        _ignore_small_classes()
        figures = Parallel(torch.get_num_threads(), prefer="threads")(delayed(scorer)(*job) for job in jobs)
        return np.nanmean(np.reshape(figures, (-1, 2)), axis=0)


def _ignore_small_classes() -> None:
    warnings.filterwarnings("ignore", "The least populated class")
    warnings.filterwarnings("ignore", "The number of unique classes")
