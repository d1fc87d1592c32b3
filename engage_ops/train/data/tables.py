"""One graph from a table of edges and a table of nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, to_undirected

from ..config.spelling import find_name
from .columns import find_columns, read_column, read_targets
from .edge_ends import TOTAL, check_without_nodes, read_ends
from .table_files import FilePath, Table

# A text column with more distinct values than this, and than half its rows, holds no categories.
MOSTLY_DISTINCT = 128


def read_tables(
    edges: FilePath,
    nodes: FilePath | None = None,
    *,
    id: str | None = None,
    features: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    label: str | Sequence[str] = (),
    split: str | None = None,
    directed: bool = False,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    decimal: str | None = None,
) -> Data:
    """A graph from CSV, TSV or Parquet files, with its nodes' `ids`. docs/own-data.md has the formats.

    Args:
        edges: a row for each edge. Its ends are the columns `source` and `target`, by default the first two.
        nodes: a row for each node. Without it, nodes are in the order in which the edges name them.
        id: the column of `nodes` that the edges refer to; by default "id", or else the first.
        features: columns of numbers, dates or categories.
        categorical: features or labels that are categories, whatever they look like.
        label: one column or several, for evaluation alone.
        split: a column that says "train", "validation" or "test".
        weight: the column of the edges' weights.
        decimal: "." or ",", for numbers such as 1,234 that leave it open.
    """
    if nodes is None and (features or categorical or label or split or id):
        raise ValueError("id, features, label and split are columns of the node table, so give --nodes too")
    edge_table = Table(edges)
    columns, codes, named = read_ends(edge_table, source, target)
    if nodes is None:
        check_without_nodes(edge_table, columns, codes, named)
        attributes: dict[str, Any] = {"ids": named.tolist(), "id_name": "id"}
    else:
        table = Table(nodes)
        id = table.find(id or find_name("id", table.names) or [*table.names, "id"][0])
        codes = _rows_of(table, id, named)[codes]
        for name, rows in zip(columns, codes, strict=True):
            if (rows < 0).any():
                hint = _id_hint(table, named)
                edge_table.refuse(name, rows < 0, f"is not in the column '{id}' of {table.path}.{hint}")
        if len(table) - 1 not in codes:
            is_total = table.text(id).str.fullmatch(TOTAL) & (table.frame.index == table.frame.index[-1])
            table.refuse(id, is_total, "is in no edge, and looks like a row of totals; remove that row")
        attributes = {"ids": table.text(id).tolist(), "id_name": id}
        forced = find_columns(table, categorical)
        attributes |= _features(
            table, find_columns(table, features), forced, find_columns(table, label), decimal
        )
        attributes |= read_targets(table, label, split, decimal, forced)

    count = len(attributes["ids"])
    weights = None if weight is None else _weights(edge_table, edge_table.find(weight), decimal)
    edge_index, weights = coalesce(torch.tensor(codes, dtype=torch.long), weights, count, reduce="sum")
    if not directed:  # a file may list an edge once, or once in each direction
        edge_index, weights = to_undirected(edge_index, weights, count, reduce="mean")
    return Data(edge_index=edge_index, edge_weight=weights, num_nodes=count, **attributes)


def _keys(ids: pd.Series | pd.Index) -> pd.Index:
    return pd.Index(ids.str.normalize("NFC"))  # macOS writes accents as separate characters


def _rows_of(table: Table, id: str, ids: pd.Index) -> np.ndarray:
    """The row of each of `ids`, or -1."""
    keys = _keys(table.text(id))
    table.refuse(id, keys == "", "is not an id")
    table.refuse(id, keys.duplicated(), "is the id of an earlier row too; name the column of ids with --id")
    return keys.get_indexer(_keys(ids))


def _id_hint(table: Table, ids: pd.Index) -> str:
    for name in table.names:
        if table.names.count(name) == 1 and ids.isin(table.text(name)).all():
            return f" The column '{name}' has every id of the edges: try --id {name}"
    return " Ids are compared as text, and every node needs a row."


def _features(
    table: Table, features: list[str], forced: list[str], labels: list[str], decimal: str | None
) -> dict[str, Any]:
    names = features + [name for name in forced if name not in features + labels]
    if not names:
        return {}
    columns = [read_column(table, name, decimal, name in forced) for name in names]
    for name, column in zip(names, columns, strict=True):
        if name in labels:
            raise ValueError(f"'{name}' is both a feature and a label, so the evaluation would mean nothing")
        if name not in forced and len(column.categories) > max(MOSTLY_DISTINCT, len(table) / 2):
            raise ValueError(
                f"{table.path}: the feature '{name}' has {len(column.categories):,} different texts in "
                f"{len(table):,} rows, such as {column.categories[0][:40]!r}, so it holds neither numbers "
                "nor categories; leave it out, or turn it into numbers"
            )
    x = torch.tensor(np.stack([column.values for column in columns], axis=1, dtype=np.float32))
    return {"x": x, "columns": names, "categories": [column.categories for column in columns]}


def _weights(table: Table, name: str, decimal: str | None) -> Tensor:
    values, categories = read_column(table, name, decimal)
    table.refuse(name, np.isnan(values) | bool(categories), "is not a number, which a weight must be")
    return torch.tensor(values, dtype=torch.float32)
