"""How well embeddings predict labels, under the protocols of the paper."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, ShuffleSplit, StratifiedKFold
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from torch import Tensor

from ..config.spelling import match_name

NODE_SPLITS, NODE_TRAIN_SHARE, GRAPH_FOLDS = 3, 0.1, 10
INNER_FOLDS = {"node": 5, "graph": 3}
PENALTIES = {"node": (1, 4, 16, 64), "graph": (0.1, 1, 10, 100, 1000)}  # the values of C that are tried
# Up to this many graphs the SVM is exact; its kernel takes 800 MB. Beyond, it would take hours, and a
# least-squares SVM on a low-rank kernel keeps the time linear.
LARGEST_KERNEL, LOW_RANK = 10_000, 512

Split = tuple[np.ndarray, np.ndarray]


class Accuracy(NamedTuple):
    """In percent. Choose settings by `validation`, which is cross-validated within the training parts."""

    test: float
    validation: float


class UnusableLabels(ValueError):
    """The labels are missing, are not classes, or are too few to evaluate with."""


def evaluate(embeddings: Tensor, labels: Tensor | None, level: str, seed: int = 0) -> Accuracy:
    """The accuracy of a classifier on frozen embeddings.

    `level="node"` is logistic regression on random 10/90 splits, and `level="graph"` a 10-fold SVM. Each
    classifier's C is cross-validated within its training part. Rows labelled NaN or below 0 are left out.
    """
    level = match_name("level", level, ("node", "graph"))
    labelled, y = _classes(labels, len(embeddings))
    x = torch.as_tensor(embeddings).detach().cpu()[labelled].double().numpy()
    grid = {"C": PENALTIES[level]}
    if level == "node":
        x = normalize(x)
        x -= x.mean(0)  # the intercept absorbs this, and the solver needs fewer steps
        classifier = LogisticRegression(max_iter=300)
    else:
        gamma = 1 / (x.shape[1] * x.var() or 1)
        if len(x) <= LARGEST_KERNEL:
            x, classifier = rbf_kernel(x, gamma=gamma), SVC(kernel="precomputed")
        else:
            x = Nystroem(gamma=gamma, n_components=LOW_RANK, random_state=seed).fit_transform(x)
            classifier, grid = RidgeClassifier(), {"alpha": tuple(1 / c for c in grid["C"])}
    folds = StratifiedKFold(INNER_FOLDS[level], shuffle=True, random_state=seed)
    search = GridSearchCV(classifier, grid, cv=folds, error_score="raise")
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The least populated class")
        warnings.filterwarnings("ignore", "The number of unique classes")
        scores = Parallel(torch.get_num_threads(), prefer="threads")(
            delayed(_score)(search, x, y, split) for split in splits(y, level, seed)
        )
    return Accuracy(*(100 * np.mean(scores, axis=0)).tolist())


def splits(y: np.ndarray, level: str, seed: int) -> list[Split]:
    """Pairs of training and test rows."""
    if level == "node":
        enough = len(y) * NODE_TRAIN_SHARE >= 1
        splitter = ShuffleSplit(NODE_SPLITS, train_size=NODE_TRAIN_SHARE, random_state=seed)
    else:
        enough = np.bincount(y).max() >= GRAPH_FOLDS
        splitter = StratifiedKFold(GRAPH_FOLDS, shuffle=True, random_state=seed)
    pairs = list(splitter.split(y, y)) if enough else []
    # Every inner fold must be able to train on two classes.
    counts = [np.sort(np.bincount(y[train], minlength=2)) for train, _ in pairs]
    if not counts or any(count[-1] < INNER_FOLDS[level] or count[-2] < 2 for count in counts):
        raise UnusableLabels(f"{len(y)} labels in {y.max() + 1} classes are too few to cross-validate")
    return pairs


def _score(search: GridSearchCV, x: np.ndarray, y: np.ndarray, split: Split) -> tuple[float, float]:
    train, test = split
    is_kernel = isinstance(search.estimator, SVC)
    x_train, x_test = (x[np.ix_(rows, train)] if is_kernel else x[rows] for rows in split)
    fitted = clone(search).fit(x_train, y[train])
    return fitted.score(x_test, y[test]), fitted.best_score_


def _classes(labels: Tensor | None, count: int) -> tuple[Tensor, np.ndarray]:
    """Which rows have a label, and their classes numbered from 0."""
    if labels is None:
        raise UnusableLabels("the data has no labels")
    values = torch.as_tensor(labels).cpu().double()
    if values.numel() != count:
        raise UnusableLabels(f"{count} embeddings need one label each, got shape {list(values.shape)}")
    values = values.flatten()
    signs = (values.abs() == 1).all()  # two classes named -1 and 1
    labelled = (values >= 0) | signs
    values = values[labelled]
    if (values != values.round()).any():
        raise UnusableLabels("the labels are not whole numbers, so they are not classes")
    if len(values.unique()) < 2:
        raise UnusableLabels("the labels have fewer than two classes")
    return labelled, values.unique(return_inverse=True)[1].numpy()
