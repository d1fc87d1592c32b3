"""Embeddings as a file that lines up with the user's input."""

import os
import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..runs.storage import atomic_file

FORMATS = (".csv", ".parquet", ".npy")
# What a spreadsheet would run. Leading apostrophes count, so that removing one always gives the id back.
FORMULA = re.compile(r"'*\s*([=+@]|-(?!\d+(\.\d+)?$))")


def check_output(path: str | os.PathLike[str]) -> str:
    """The format that `path` asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path} must end in {', '.join(FORMATS[:-1])} or {FORMATS[-1]}")
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a file")
    return suffix


def write_embeddings(path: str | os.PathLike[str], embeddings: Tensor, data: Data | None = None) -> None:
    """Writes .csv or .parquet with the ids of `data` first (without, row numbers from 0), or .npy.

    There is a row for each row of the input. That of a molecule that did not parse is empty, or NaN in .npy.
    """
    suffix = check_output(path)
    values = input_rows(embeddings, data)
    if suffix == ".npy":
        with atomic_file(Path(path)) as file:
            np.save(file, values)
        return
    import pyarrow as pa
    from pyarrow import csv, parquet

    own = data.to_dict() if isinstance(data, Data) else {}
    ids = own.get("row_ids", own.get("ids", range(len(values))))
    ids = ids.tolist() if isinstance(ids, Tensor) else ids
    if len(ids) != len(values):
        raise ValueError(f"the data has {len(ids)} ids, but there are {len(values)} embeddings")
    name, *ids = (
        _inert(str(text)) if suffix == ".csv" else str(text) for text in (own.get("id_name", "id"), *ids)
    )
    columns = [
        pa.array(column, from_pandas=True) for column in torch.from_numpy(values).T.contiguous().numpy()
    ]
    table = pa.table(
        [pa.array(ids, pa.string()), *columns], [name, *(f"dim_{i}" for i in range(len(columns)))]
    )
    with atomic_file(Path(path)) as file:
        if suffix == ".csv":
            csv.write_csv(table, file)  # it puts all text in quotes
        else:
            parquet.write_table(table, file, use_dictionary=False)


def input_rows(embeddings: Tensor, data: Data | None) -> np.ndarray:
    """The embeddings with a row of NaN for each row of the input that `data` left out."""
    values = torch.as_tensor(embeddings).detach().cpu().float().numpy()
    if not isinstance(data, Data) or "row_ids" not in data:
        return values
    if len(data.rows) != len(values):
        raise ValueError(f"the data has {len(data.rows)} molecules, but there are {len(values)} embeddings")
    aligned = np.full((len(data.row_ids), values.shape[1]), np.nan, np.float32)
    aligned[data.rows.cpu().numpy()] = values
    return aligned


def _inert(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text
