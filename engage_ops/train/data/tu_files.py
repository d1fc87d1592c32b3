"""TU data sets, which users also write themselves.

PyG's reader trusts its files. It drops a last line that has no line break, and the last graphs if they have
no edges; it takes node 0 for the last node; and it keeps its cache when the files change.
"""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch_geometric.datasets import TUDataset

# Each file's type of number, and what it has one line for.
PARTS = {
    "A": (int, "edge"),
    "graph_indicator": (int, "node"),
    "node_labels": (int, "node"),
    "node_attributes": (float, "node"),
    "edge_labels": (int, "edge"),
    "edge_attributes": (float, "edge"),
    "graph_labels": (int, "graph"),
    "graph_attributes": (float, "graph"),
}


class CheckedTUDataset(TUDataset):
    def __init__(self, root: str, name: str, use_node_attr: bool = False) -> None:
        super().__init__(root, name, use_node_attr=use_node_attr, force_reload=_is_stale(Path(root, name)))
        graphs = len(self.slices["x"]) - 1 if "x" in self.slices else len(self._data._num_nodes)
        for key in self.slices.keys() & {"edge_index", "edge_attr"}:
            ends = self.slices[key]
            self.slices[key] = torch.cat([ends, ends[-1].repeat(graphs + 1 - len(ends))])

    def process(self) -> None:
        files = {part: Path(self.raw_dir, f"{self.name}_{part}.txt") for part in PARTS}
        with TemporaryDirectory() as root:
            copies = Path(root, self.name, "raw")
            copies.mkdir(parents=True)
            tables = {
                part: _read(file, PARTS[part][0], copies) for part, file in files.items() if file.exists()
            }
            _check(tables, files)
            shutil.copy(TUDataset(root, self.name).processed_paths[0], self.processed_paths[0])


def _is_stale(folder: Path) -> bool:
    cache = folder / "processed" / "data.pt"
    return os.access(cache, os.W_OK) and any(
        file.stat().st_mtime > cache.stat().st_mtime for file in folder.glob("raw/*.txt")
    )


def _read(file: Path, kind: type, copies: Path) -> np.ndarray:
    """Its rows. Leaves a copy in `copies` as PyG needs it: no blank lines, and a line break at the end."""
    try:
        lines = list(filter(str.strip, file.read_text(encoding="utf-8-sig").splitlines()))
        table = np.loadtxt(lines, kind, comments=None, delimiter=",", ndmin=2) if lines else np.empty((0, 1))
    except ValueError as error:
        raise ValueError(f"{file} must be UTF-8 text of {kind.__name__}s between commas: {error}") from None
    (copies / file.name).write_text("\n".join([*lines, ""]))
    return table


def _check(tables: dict[str, np.ndarray], files: dict[str, Path]) -> None:
    edges, graph_of = tables["A"], tables["graph_indicator"].ravel()
    if (np.diff(graph_of, prepend=1) < 0).any():
        raise ValueError(f"{files['graph_indicator']} must number the graphs from 1, in order")
    if edges.shape[1] != 2 or len(edges) < 2:
        raise ValueError(
            f"{files['A']} must have two or more lines of two nodes, got shape {list(edges.shape)}"
        )
    if edges.min() < 1 or edges.max() > len(graph_of):
        raise ValueError(
            f"{files['A']} must hold nodes 1 to {len(graph_of)}, got {edges.min()} to {edges.max()}"
        )
    crossing = graph_of[edges[:, 0] - 1] != graph_of[edges[:, 1] - 1]
    if crossing.any():
        raise ValueError(f"{files['A']} has an edge between two graphs: {edges[crossing.argmax()].tolist()}")
    counts = {"edge": len(edges), "node": len(graph_of), "graph": graph_of[-1]}
    for part, table in tables.items():
        item = PARTS[part][1]
        if len(table) != counts[item]:
            raise ValueError(
                f"{files[part]} must have a line for each of the {counts[item]} {item}s, got {len(table)}"
            )
