"""A TU data set from its files.

PyG's reader is not used. It trusts its files and its cache, drops a last line that has no line break and the
last graphs if they have no edges, and leaves edges that are listed once directed.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.datasets import TUDataset
from torch_geometric.utils import coalesce, cumsum, one_hot, remove_self_loops

from .tu_files import read_tu_files

MOST_LABELS = 10_000  # each becomes a column


class CheckedTUDataset(TUDataset):
    """`summary` says what became features, and `column_names` what each column of them is.

    Args:
        like_paper: node labels alone are the features, if there are any, with a column for every number from
            the least label to the greatest.
        like_version_1: reads as the runs of that format version did: like the paper, with each edge only in
            the direction that is listed, and an empty graph for each id that is skipped.
    """

    has_process = False  # there is no cache, so none can be stale, or have been made with other options

    def __init__(self, root: str, name: str, like_paper: bool = False, like_version_1: bool = False) -> None:
        self.name, self.cleaned, self._like_paper = name, False, like_paper or like_version_1
        InMemoryDataset.__init__(self, root)
        tables = read_tu_files(Path(self.raw_dir), name, empty_graphs=like_version_1)
        self.sizes: dict[str, int] = {}
        self.column_names: dict[str, list[str]] = {}
        self._used = ["A", "graph_indicator"]
        x, edge_attr = self._features(tables, "node", "x"), self._features(tables, "edge", "edge_attr")
        graph_of = torch.from_numpy(tables["graph_indicator"][:, 0] - 1)
        edges = torch.from_numpy(tables.pop("A").T).sub_(1)
        loops = int((edges[0] == edges[1]).sum())
        edges, edge_attr = coalesce(*remove_self_loops(edges, edge_attr), len(graph_of), reduce="mean")
        if not like_version_1:
            edges, edge_attr = _undirected(edges, edge_attr, len(graph_of))

        nodes, owner = cumsum(graph_of.bincount()), graph_of[edges[0]]
        graphs = len(nodes) - 1
        by_edge = cumsum(owner.bincount(minlength=graphs))
        self._data = Data(x, edges - nodes[owner], edge_attr, self._labels(tables))
        slices = {"x": nodes, "edge_index": by_edge, "edge_attr": by_edge, "y": torch.arange(graphs + 1)}
        self.slices = {key: starts for key, starts in slices.items() if key in self._data}
        if x is None:  # as PyG's own collation leaves it
            self._data.num_nodes, self._data._num_nodes = len(graph_of), nodes.diff().tolist()
        self.summary = self._summary(loops)

    @property
    def batch_attributes(self) -> dict[str, Any]:
        """What `collate` adds to the batch of these graphs."""
        regression = {"id_name": "id", "task": "regression"} if "graph_attributes" in self._used else {}
        return {"column_names": self.column_names} | regression

    def _features(self, tables: dict[str, np.ndarray], item: str, key: str) -> Tensor | None:
        """The attributes, then the labels one-hot, as PyG orders them."""
        attributes, labels = f"{item}_attributes", f"{item}_labels"
        blocks, names = [], []
        if attributes in tables and not (self._like_paper and labels in tables):
            blocks.append(torch.from_numpy(tables[attributes]).float())
            names += [f"{attributes}[{column}]" for column in range(blocks[0].size(1))]
            self._used.append(attributes)
        self.sizes[f"num_{attributes}"] = len(names)
        if labels in tables:
            self._used.append(labels)
            for column, values in enumerate(tables[labels].T):
                known = np.arange(values.min(), values.max() + 1) if self._like_paper else np.unique(values)
                if len(known) > MOST_LABELS and not self._like_paper:
                    raise ValueError(
                        f"{self.name}_{labels}.txt has {len(known):,} different labels, and at most "
                        f"{MOST_LABELS:,} become features; measurements belong in {attributes}"
                    )
                blocks.append(
                    one_hot(torch.from_numpy(known.searchsorted(values)), len(known), torch.float32)
                )
                names += [f"{labels}[{column}]={value}" for value in known]
        self.sizes[f"num_{labels}"] = len(names) - self.sizes[f"num_{attributes}"]
        if not blocks:
            return None
        self.column_names[key] = names
        return torch.cat(blocks, dim=1)

    def _labels(self, tables: dict[str, np.ndarray]) -> Tensor | None:
        part = next((part for part in ("graph_labels", "graph_attributes") if part in tables), None)
        if part is None:
            return None
        self._used.append(part)
        values = torch.from_numpy(tables[part]).squeeze(1)
        return values.unique(return_inverse=True)[1] if part == "graph_labels" else values.float()

    def _summary(self, loops: int) -> str:
        phrases = []
        for item in ("node", "edge"):
            parts = (f"{item}_attributes", f"{item}_labels")
            used = [f"{self.sizes[f'num_{part}']} from {part}" for part in parts if part in self._used]
            if used or item == "node":
                phrases.append(f"{item} features: {' and '.join(used) or 'none in the files'}")
        read = {f"{self.name}_{part}.txt" for part in self._used}
        files = sorted(file.name for file in Path(self.raw_dir).iterdir() if file.name not in read)
        if unused := [name for name in files if "readme" not in name.lower() and name[0] != "."]:
            phrases.append(f"not used: {', '.join(unused)}")
        if loops:
            phrases.append(f"{loops:,} self-loop(s) left out")
        return "; ".join(phrases)


def _undirected(edges: Tensor, edge_attr: Tensor | None, num_nodes: int) -> tuple[Tensor, Tensor | None]:
    """Adds each direction that the sorted `edges` lack, with the attributes of the other."""
    sources, targets = edges.numpy()
    forward, backward = sources * num_nodes + targets, targets * num_nodes + sources
    if np.array_equal(forward, np.sort(backward)):
        return edges, edge_attr
    lone = torch.from_numpy(~np.isin(backward, forward, assume_unique=True))
    both = None if edge_attr is None else torch.cat([edge_attr, edge_attr[lone]])
    return coalesce(torch.cat([edges, edges[:, lone].flip(0)], dim=1), both, num_nodes)
