"""What a data set offers for evaluation: its labels, and its own split or its molecules' scaffolds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch, Data

from ..config.spelling import match_name
from .accuracy import METRICS, Accuracy
from .labels import UnusableLabels, number_classes, read_labels
from .splits import Split, given_splits, scaffold_split

SPLITS = ("given", "random", "scaffold")


@dataclass(frozen=True, eq=False)
class Targets:
    labels: Any
    count: int  # of nodes, or of graphs
    masks: tuple[Any, ...] = (None, None, None)
    smiles: list[str] | None = None
    task: str | None = None  # as the reader of a file found it
    classes: list[list[str]] | None = None  # of a file's label columns, by number

    @classmethod
    def of(cls, data: Data) -> "Targets":
        many = isinstance(data, Batch)
        masks = tuple(data.get(f"{part}_mask") for part in ("train", "val", "test"))
        task, classes = (
            (data.task, data.get("classes")) if data.get("id_name") and "task" in data else (None,) * 2
        )
        count = data.num_graphs if many else data.num_nodes
        return cls(data.y, count, masks, data.get("smiles") if many else None, task, classes)

    def check(self, split: str | None = None, task: str | None = None) -> str:
        """Refuses a split or task that the data cannot have. Returns the name of the split."""
        if task is not None:
            self._labels(match_name("task", task, METRICS))
        train, _, test = self.masks
        has_masks = train is not None and test is not None
        if split is None:  # masks of nodes do not split a set of graphs
            split = "given" if has_masks and len(train) == self.count else "random"
        split = match_name("split", split, SPLITS)
        if split == "given":
            if not has_masks:
                raise ValueError(
                    "split 'given' needs train_mask and test_mask in the data, or a split column"
                )
            given_splits(self.masks, self.count)
        if split == "scaffold" and self.smiles is None:
            raise ValueError("split 'scaffold' needs molecules with their SMILES")
        return split

    def evaluate(
        self,
        embeddings: Tensor,
        level: str,
        seed: int = 0,
        split: str | None = None,
        task: str | None = None,
        few: int | None = None,
        test: bool = True,
    ) -> Accuracy:
        """`evaluate` with these labels. `split` is by default the data's own, if it has one."""
        from .protocols import evaluate  # only this needs scikit-learn, which takes a second to import

        split = self.check(split)
        labels, found = self._labels(task and match_name("task", task, METRICS))
        if split == "scaffold" and task is None and found == "classes" and not (labels > 1).any():
            found = "binary"  # as MoleculeNet reports it
        parts = self._scaffold_split if split == "scaffold" else self.masks if split == "given" else None
        result = evaluate(embeddings, labels, level, seed, split=parts, task=found, few=few, test=test)
        result.split = split
        return result

    def _labels(self, task: str | None) -> tuple[np.ndarray, str]:
        if self.task is None or self.labels is None:
            return read_labels(self.labels, self.count, task)
        values, _ = read_labels(self.labels, self.count, "regression")
        if task == "regression" and self.classes:
            values = np.stack([_named(*pair) for pair in zip(values.T, self.classes, strict=True)], axis=1)
        elif task not in (None, "regression") and self.task == "regression":
            values = number_classes(values)  # in a file, a label below 0 is no gap
        return read_labels(values, self.count, task or self.task)

    @cached_property
    def _scaffold_split(self) -> Split:
        from ..data.molecules import scaffolds

        return scaffold_split(scaffolds(self.smiles or []))


def _named(numbers: np.ndarray, names: list[str]) -> np.ndarray:
    """The values that a file's classes stand for."""
    try:
        values = np.array([*names, "nan"], dtype=np.float64)
    except ValueError as error:
        raise UnusableLabels(f"regression needs numbers, but the labels are text: {error}") from error
    return values[np.nan_to_num(numbers, nan=-1).astype(np.int64)]
