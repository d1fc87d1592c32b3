"""What decides a run beside its settings and seed, as digests. `own_parts.py` has those of code."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from ..data.inputs import edges_of, has_features, node_features


def digest(values: Iterable[Any]) -> str:
    state = hashlib.sha256()
    for value in values:
        if isinstance(value, dict):
            value = digest([*value, *value.values()])
        if isinstance(value, Tensor) and value.layout != torch.strided:
            entries = value.detach().to_sparse_coo().coalesce()
            value = digest([entries.indices(), entries.values()])
        if isinstance(value, Tensor):
            value = value.detach().cpu()
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
        if isinstance(value, np.ndarray) and value.dtype != object:
            state.update(f"{value.dtype}{value.shape}".encode())
            state.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            state.update(repr(value.tolist() if isinstance(value, np.ndarray) else value).encode())
    return state.hexdigest()[:32]


def data_digest(data: Data) -> str:
    """Of all that training reads. Stored runs are compared by it, so it must never change."""
    edge_index, weight = edges_of(data)
    x = node_features(data, edge_index, 0) if has_features(data) else data.num_nodes
    others = (data.get(name) for name in ("edge_attr", "edge_type", "node_type"))
    columns = [data.get("columns"), data.get("categories")] if "id_name" in data else [None, None]
    return digest([x, edge_index, data.ptr if isinstance(data, Batch) else None, weight, *others, *columns])


def label_digest(data: Data) -> str:
    """Of all that only evaluation reads."""
    return digest(data.get(name) for name in ("y", "train_mask", "val_mask", "test_mask", "smiles", "rows"))


def version_1_checksum(data: Data, max_degree: int) -> int:
    """What checkpoints of format version 1 hold in place of `data_digest`."""
    edge_index, weight = edges_of(data)
    x, checksum = node_features(data, edge_index, max_degree), 0
    for tensor in (x, edge_index, data.ptr if isinstance(data, Batch) else None, weight):
        if tensor is not None:
            checksum = zlib.crc32(tensor.cpu().contiguous().numpy(), checksum)  # type: ignore[arg-type]
    return checksum
