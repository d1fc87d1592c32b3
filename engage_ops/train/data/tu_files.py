"""The text files of a TU data set, read as users write them and checked against each other."""

from pathlib import Path

import numpy as np
import pandas as pd

# Whether a file holds whole numbers, and what it has one line for.
PARTS = {
    "A": (True, "edge"),
    "graph_indicator": (True, "node"),
    "node_labels": (True, "node"),
    "node_attributes": (False, "node"),
    "edge_labels": (True, "edge"),
    "edge_attributes": (False, "edge"),
    "graph_labels": (True, "graph"),
    "graph_attributes": (False, "graph"),
}


def read_tu_files(folder: Path, name: str, empty_graphs: bool = False) -> dict[str, np.ndarray]:
    """The rows of each file that is there, by part. With `empty_graphs`, the graphs' ids may have gaps."""
    files = {part: folder / f"{name}_{part}.txt" for part in PARTS}
    tables = {part: _read(file, PARTS[part][0]) for part, file in files.items() if file.exists()}
    for part, width in (("A", 2), ("graph_indicator", 1)):
        if tables[part].shape[1] != width:
            raise ValueError(f"{files[part]} must have {width} number(s) a line, got {tables[part].shape[1]}")
    edges, graph_of = tables["A"], tables["graph_indicator"].ravel()
    steps = np.diff(graph_of, prepend=0)
    if graph_of[0] < 1 or (steps < 0).any():
        raise ValueError(f"{files['graph_indicator']} must number the graphs from 1, in order")
    if (steps > 1).any() and not empty_graphs:
        node = (steps > 1).argmax()
        raise ValueError(
            f"{files['graph_indicator']} has a gap: no node is in graph {graph_of[node] - steps[node] + 1}, "
            f"and node {node + 1} is in graph {graph_of[node]}"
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
    return tables


def _read(file: Path, whole: bool) -> np.ndarray:
    try:
        with file.open(encoding="utf-8-sig") as text:
            first = next((line.strip() for line in text if line.strip(" \t\n,;")), None)
        if first is None:
            raise ValueError("it is empty")
        frame = pd.read_csv(
            file,
            header=None,
            encoding="utf-8-sig",
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            **_dialect(first, whole),
        )
        # Spreadsheets save empty rows and columns as bare separators.
        frame = frame.dropna(how="all").dropna(how="all", axis="columns")
        if whole and all(kind == np.int64 for kind in frame.dtypes):
            return frame.to_numpy(copy=True)
        values = frame.to_numpy(np.float64, copy=True)
        if (short := frame.isna().any(axis="columns")).any():
            raise ValueError(f"row {short.argmax() + 1} lacks a value")
        if whole and (odd := ~(np.abs(values) < 2**53) | (values != values.round())).any():
            raise ValueError(f"row {odd.any(1).argmax() + 1} has {values[odd][0]}")
    except ValueError as error:
        kind = "whole numbers" if whole else "numbers"
        raise ValueError(f"{file} must be UTF-8 text of {kind}, with no header: {error}".strip()) from None
    return values.astype(np.int64) if whole else values


def _dialect(line: str, whole: bool) -> dict[str, str]:
    """The format has commas between values. Between semicolons or tabs, a comma is a decimal sign."""
    if ";" in line or ("\t" in line and ",\t" not in line):
        return {"sep": ";" if ";" in line else "\t", "decimal": "," if "," in line and not whole else "."}
    return {"sep": "," if "," in line else r"\s+"}
