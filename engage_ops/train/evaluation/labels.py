"""From labels as users hold them to a table of numbers, and the task that they pose."""

from typing import Any

import numpy as np
import torch

from ..config.spelling import match_name
from .accuracy import METRICS


class UnusableLabels(ValueError):
    """The labels are missing, do not fit the task, or are too few to evaluate with."""


def read_labels(labels: Any, count: int, task: str | None) -> tuple[np.ndarray, str]:
    """`[count, columns]` with NaN for gaps and with classes numbered from 0, and the task."""
    if labels is None:
        raise UnusableLabels("the data has no labels")
    task = task and match_name("task", task, METRICS)
    values = _numbers(labels, task)
    if values.size != count and (values.ndim != 2 or len(values) != count):
        raise UnusableLabels(
            f"{count} embeddings need one label each, or one row of labels, got shape {list(values.shape)}"
        )
    values = values.reshape(count, -1)
    known = values[~np.isnan(values)]
    if np.isinf(known).any():
        raise UnusableLabels(f"the label of row {np.isinf(values).nonzero()[0][0]} is infinite")
    whole = (known == known.round()).all()
    if task == "regression" or (task is None and not whole):
        return values, "regression"
    if not whole:
        raise UnusableLabels("the labels are not whole numbers, so they are not classes")
    if not (np.abs(known) == 1).all():  # two classes may be named -1 and 1
        values = np.where(values < 0, np.nan, values)
    values = number_classes(values)
    if not (values > 0).any():
        raise UnusableLabels("the labels have fewer than two classes")
    two = not (values > 1).any()
    if task == "binary" and not two:
        raise UnusableLabels(f"task 'binary' needs two classes, got {int(np.nanmax(values)) + 1}")
    return values, task or ("binary" if two and values.shape[1] > 1 else "classes")


def number_classes(values: np.ndarray) -> np.ndarray:
    """The values of each column numbered from 0, in their order. Gaps stay NaN."""
    numbered = np.full(values.shape, np.nan)
    for column, result in zip(values.T, numbered.T, strict=True):
        known = ~np.isnan(column)
        result[known] = np.unique(column[known], return_inverse=True)[1]
    return numbered


def _numbers(labels: Any, task: str | None) -> np.ndarray:
    if isinstance(labels, torch.Tensor):
        return labels.detach().cpu().to_dense().double().numpy()
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf":
        return labels.astype(np.float64)
    cells = np.array(labels, dtype=object)
    is_text = np.array([isinstance(cell, str) for cell in cells.flat], dtype=bool).reshape(cells.shape)
    if not is_text.any():
        try:
            return cells.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise UnusableLabels(f"the labels must be numbers or text: {error}") from error
    if task == "regression":
        raise UnusableLabels(f"regression needs numbers, got the label {cells[is_text][0]!r}")
    # Among text, None, NaN and pandas' NA are gaps, and any other number is a name too.
    names = cells.astype(str)
    known = np.where(is_text, names != "", ~np.isin(names, ("None", "nan", "<NA>")))
    values = np.full(cells.shape, np.nan)
    values[known] = np.unique(names[known], return_inverse=True)[1]
    return values
