"""Which attributes have one entry for each edge.

PyG goes by length, which a label, an offset or a node attribute can share with the edges by chance.
"""

from typing import Any

from torch import Tensor

from engage_ops.pyg.sparse import is_sparse

# What PyG's classes, loaders and transforms attach for nodes, seeds, hops or graphs.
NEVER = {
    *("x", "pos", "normal", "face", "batch", "ptr", "adj", "adj_t", "edge_index"),
    *("n_id", "input_id", "seed_time", "root_n_id", "node_norm", "pad_node_mask", "n_sub_batch"),
    *("src_index", "dst_pos_index", "dst_neg_index", "num_sampled_nodes", "num_sampled_edges"),
}
# The edges of rooted subgraphs, which `e_id` maps to those of the graph.
OF_SUBGRAPHS = ("sub_edge_index", "e_id", "e_sub_batch")


def edge_dimension(data: Any, store: Any, key: str) -> Any:
    """The dimension along which PyG joins this attribute: None if it stacks, a tuple for a matrix."""
    return 0 if isinstance(store[key], list | tuple) else data.__cat_dim__(key, store[key], store)


def _length(data: Any, store: Any, key: str) -> int | None:
    value = store[key]
    if isinstance(value, list | tuple) or hasattr(value, "feat_dict"):  # or PyTorch Frame's table
        return len(value)
    if not len(getattr(value, "shape", ())):
        return None
    dimension = edge_dimension(data, store, key)
    return value.shape[dimension] if isinstance(dimension, int) else None


def _of_other_edges(values: dict[str, Any]) -> set[str]:
    """Each further list of pairs, with what is named after it: `y2_index` and `y2`, say."""
    found = set(OF_SUBGRAPHS if "sub_edge_index" in values else ())
    for key, value in values.items():
        if "_index" not in key or key == "edge_index" or not isinstance(value, Tensor):
            continue
        if value.dim() != 2 or len(value) != 2 or is_sparse(value):
            continue
        stem, suffix = key.rsplit("_index", 1)
        named = {name for name in values if f"{name}_".startswith(f"{stem}_") and name.endswith(suffix)}
        # On its own, such a list may just give each edge's ends in another numbering.
        if len(named) > 1 or suffix or {"label", "pos", "neg"} & set(stem.split("_")):
            found |= named
    return found


def edge_level_keys(data: Any, store: Any, slices: dict[str, Any]) -> list[str]:
    """The attributes of one store of edges. ``slices`` is where a ``Batch`` cuts each into graphs."""
    values = store._mapping
    candidates = [key for key in values if key not in NEVER]
    if not candidates:
        return []
    edges, excluded = values["edge_index"].size(1), NEVER | _of_other_edges(values)
    holds_only_edges = store._key is not None

    def follows_edges(key: str) -> bool:
        if key in excluded or _length(data, store, key) != edges:
            return False
        followed, _, ending = key.rpartition("_")
        if ending in ("batch", "ptr") and followed in values:  # made by follow_batch
            return ending == "batch" and (followed == "edge_index" or follows_edges(followed))
        cuts = slices.get(key)
        if isinstance(cuts, Tensor) and not cuts.equal(slices["edge_index"]):
            return False
        if holds_only_edges or "edge" in key or key == "e_id":
            return True
        if edges == getattr(data, "num_graphs", 1):
            return False
        if isinstance(cuts, Tensor) and "ptr" in values:
            return not cuts.equal(values["ptr"].cpu())
        return edges != data.num_nodes

    return [key for key in candidates if follows_edges(key)]


def listed_by_graph(values: dict[str, Any], slices: dict[str, Any]) -> list[str]:
    """Edge attributes that are no tensors, which a ``Batch`` keeps as one list or array for each graph."""
    keys = [key for key in slices if "edge" in key and key not in NEVER and isinstance(values.get(key), list)]
    counts = slices["edge_index"].diff().tolist() if keys else []

    def lengths(parts: list[Any]) -> list[int | None]:
        return [
            len(part) if isinstance(part, list | tuple) or len(getattr(part, "shape", ())) else None
            for part in parts
        ]

    return [key for key in keys if lengths(values[key]) == counts]
